// RUN: fpq-opt %s --split-input-file --verify-diagnostics

func.func @constant_c1() {
  // expected-error @below {{expected a static shape}}
  %0 = fpq.constant [dense<0> : tensor<1xi8>] : !fpq.tensor<?xf32, e4m3>
  return
}

// -----
func.func @constant_c2() {
  // expected-error @below {{to be stored as 2 values ('tensor<16xi8>', 'tensor<1xi8>'), but got 1}}
  %0 = fpq.constant [dense<0> : tensor<16xi8>] : !fpq.tensor<32xf32, mxfp4>
  return
}

// -----
func.func @constant_c3() {
  // expected-error @below {{expected 4 bytes in blob 'short', but got 2}}
  %0 = fpq.constant [dense_resource<short> : tensor<4xi8>] : !fpq.tensor<4xf32, e4m3>
  return
}
{-# dialect_resources: { builtin: { short: "0x010000000102" } } #-}

// -----
func.func @quantize_c1(%x: tensor<8x64xf32>) {
  // expected-error @below {{expected a result that stands for 'tensor<8x64xf32>'}}
  %0 = fpq.quantize %x : tensor<8x64xf32> -> !fpq.tensor<8x32xf32, mxfp4>
  return
}

// -----
func.func @quantize_c2_unknown(%x: tensor<64xf32>) {
  // expected-error @below {{attribute 'scale_rule' failed to satisfy constraint: one of floor, ceil}}
  %0 = fpq.quantize %x {scale_rule = "up"} : tensor<64xf32> -> !fpq.tensor<64xf32, mxfp4>
  return
}

// -----
func.func @quantize_c2_misfit(%x: tensor<64xf32>) {
  // expected-error @below {{scale rule 'ceil' chooses a power of two, but the scheme has f32 scales}}
  %0 = fpq.quantize %x {scale_rule = "ceil"} : tensor<64xf32> -> !fpq.tensor<64xf32, nf4>
  return
}

// -----
func.func @dequantize_c1(%q: !fpq.tensor<64xf32, mxfp4>) {
  // expected-error @below {{expected a result with the shape of}}
  %0 = fpq.dequantize %q : !fpq.tensor<64xf32, mxfp4> -> tensor<2x32xf32>
  return
}

// -----
func.func @matmul_c1(%a: tensor<64xf32>, %w: tensor<8x64xf32>, %c: tensor<8xf32>) {
  // expected-error @below {{to have the same rank, of 2 or more, but got 1 and 1}}
  %0 = fpq.matmul ins(%a, %w : tensor<64xf32>, tensor<8x64xf32>) outs(%c : tensor<8xf32>) -> tensor<8xf32>
  return
}

// -----
func.func @matmul_c2(%a: tensor<4x64xf32>, %w: tensor<2x8x64xf32>, %c: tensor<4x8xf32>) {
  // expected-error @below {{to have rank 2 or the left one's rank, but got 3}}
  %0 = fpq.matmul ins(%a, %w : tensor<4x64xf32>, tensor<2x8x64xf32>) outs(%c : tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----
func.func @matmul_c3(%a: tensor<4x60xf32>, %w: !fpq.tensor<8x64xf32, mxfp4>, %c: tensor<4x8xf32>) {
  // expected-error @below {{expected the same K in 'tensor<4x60xf32>' and '!fpq.tensor<8x64xf32, mxfp4>', but got 60 and 64}}
  %0 = fpq.matmul ins(%a, %w : tensor<4x60xf32>, !fpq.tensor<8x64xf32, mxfp4>) outs(%c : tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----
func.func @assemble_c1(%data: tensor<4x48xi8>, %scales: tensor<4x2xi8>) {
  // expected-error @below {{expected the scales of '!fpq.tensor<4x70xf32, mxfp4>' to be 'tensor<4x3xi8>', but got 'tensor<4x2xi8>'}}
  %0 = fpq.assemble %data, %scales : tensor<4x48xi8>, tensor<4x2xi8> -> !fpq.tensor<4x70xf32, mxfp4>
  return
}

// -----
func.func @assemble_c1_no_size(%data: tensor<?xi8>) {
  // expected-error @below {{to be stored as 2 values ('tensor<?xi8>', 'index'), but got 1}}
  %0 = fpq.assemble %data : tensor<?xi8> -> !fpq.tensor<?xf32, e2m1>
  return
}

// -----
func.func @disassemble_c1(%q: !fpq.tensor<64xf32, nf4>) {
  // expected-error @below {{to be 'tensor<1xf32>', but got 'tensor<1xi8>'}}
  %0:2 = fpq.disassemble %q : !fpq.tensor<64xf32, nf4> -> tensor<32xi8>, tensor<1xi8>
  return
}

// -----
func.func @dim_c1(%q: !fpq.tensor<64xf32, nf4>) {
  %c1 = arith.constant 1 : index
  // expected-error @below {{expected an index below the rank, 1, but got 1}}
  %0 = fpq.dim %q, %c1 : !fpq.tensor<64xf32, nf4>
  return
}

// -----
func.func @pack_c1(%q: !fpq.tensor<8x64xf32, nf4>) {
  // expected-error @below {{with a packed layout}}
  %0 = fpq.pack %q : !fpq.tensor<8x64xf32, nf4> -> !fpq.tensor<8x64xf32, nf4>
  return
}

// -----
func.func private @kernel(memref<4xf32>, index, !llvm.ptr)
func.func @launch_c1(%n: index, %out: memref<8xf32>) {
  // expected-error @below {{cannot pass 'memref<8xf32>' as 'memref<4xf32>'}}
  fpq.launch @kernel tiles(%n) scratch(0) outs(%out : memref<8xf32>)
  return
}

// -----
func.func @quantize_f64_would_round_twice(%x: tensor<8x64xf64>) {
  // expected-error @below {{operand #0 must be ranked tensor of 32-bit float}}
  %0 = fpq.quantize %x : tensor<8x64xf64> -> !fpq.tensor<8x64xf32, mxfp4>
  return
}

// -----
func.func @quantize_c2_bare(%x: tensor<8x64xf32>) {
  // expected-error @below {{scale rule 'mse' has nothing to choose}}
  %0 = fpq.quantize %x {scale_rule = "mse"} : tensor<8x64xf32> -> !fpq.tensor<8x64xf32, e4m3>
  return
}

// -----
func.func @quantize_c2_four_over_six(%x: tensor<8x64xf32>) {
  // expected-error @below {{scales that can be 1.5 times another}}
  %0 = fpq.quantize %x {scale_rule = "four_over_six"} : tensor<8x64xf32> -> !fpq.tensor<8x64xf32, mxfp4>
  return
}

// -----
func.func @quantize_c3_rounding(%x: tensor<8x64xf32>) {
  // expected-error @below {{attribute 'rounding' failed to satisfy constraint: one of nearest, stochastic}}
  %0 = fpq.quantize %x {rounding = "up"} : tensor<8x64xf32> -> !fpq.tensor<8x64xf32, mxfp4>
  return
}

// -----
func.func @quantize_c3_seed(%x: tensor<8x64xf32>) {
  // expected-error @below {{its rounding is not stochastic}}
  %0 = fpq.quantize %x {seed = 1} : tensor<8x64xf32> -> !fpq.tensor<8x64xf32, mxfp4>
  return
}

// -----
func.func @quantize_c4_type(%x: tensor<8x64xf32>, %s: tensor<8xf32>) {
  // expected-error @below {{expected a given scale of type 'tensor<8x1xf32>', or of rank 0}}
  %0 = fpq.quantize %x scale(%s : tensor<8xf32>) : tensor<8x64xf32> -> !fpq.tensor<8x64xf32, fp8_row>
  return
}

// -----
func.func @quantize_c4_nested(%x: tensor<8x64xf32>, %s: tensor<f32>) {
  // expected-error @below {{nf4_dq has nested scales}}
  %0 = fpq.quantize %x scale(%s : tensor<f32>) : tensor<8x64xf32> -> !fpq.tensor<8x64xf32, nf4_dq>
  return
}

// -----
func.func @quantize_c4_rule(%x: tensor<8x64xf32>, %s: tensor<f32>) {
  // expected-error @below {{has both given scales and a rule}}
  %0 = fpq.quantize %x scale(%s : tensor<f32>) {scale_rule = "mse"} : tensor<8x64xf32> -> !fpq.tensor<8x64xf32, nf4>
  return
}

// -----
func.func @grouped_c1(%x: tensor<8x64xf32>, %w: tensor<5x64xf32>, %g: tensor<3xi32>, %c: tensor<8x5xf32>) {
  // expected-error @below {{expected operands of ranks 2, 3, 1, 2}}
  %0 = fpq.grouped_matmul ins(%x, %w, %g : tensor<8x64xf32>, tensor<5x64xf32>, tensor<3xi32>) outs(%c : tensor<8x5xf32>) -> tensor<8x5xf32>
  return
}

// -----
func.func @grouped_c2(%x: tensor<8x64xf32>, %w: tensor<4x5x64xf32>, %g: tensor<3xi32>, %c: tensor<8x5xf32>) {
  // expected-error @below {{expected the same number of groups}}
  %0 = fpq.grouped_matmul ins(%x, %w, %g : tensor<8x64xf32>, tensor<4x5x64xf32>, tensor<3xi32>) outs(%c : tensor<8x5xf32>) -> tensor<8x5xf32>
  return
}

// -----
func.func @gather_c1(%q: !fpq.tensor<64xf32, mxfp4>, %i: tensor<2xi32>) {
  // expected-error @below {{expected a table of rank 2 or more}}
  %0 = fpq.gather %q[%i] : !fpq.tensor<64xf32, mxfp4>, tensor<2xi32> -> tensor<2xf32>
  return
}

// -----
func.func @gather_c2(%q: !fpq.tensor<8x64xf32, mxfp4>, %i: tensor<2xi32>) {
  // expected-error @below {{expected the result 'tensor<2x64xf32>'}}
  %0 = fpq.gather %q[%i] : !fpq.tensor<8x64xf32, mxfp4>, tensor<2xi32> -> tensor<2x32xf32>
  return
}

// -----
func.func @hadamard_c1(%x: tensor<8x64xf32>) {
  // expected-error @below {{a power of two, up to 65536, but got 12}}
  %0 = fpq.hadamard %x size 12 : tensor<8x64xf32>
  return
}

// -----
func.func @hadamard_c2(%x: tensor<8x64xf32>) {
  // expected-error @below {{expected rows that are whole runs of 128}}
  %0 = fpq.hadamard %x size 128 : tensor<8x64xf32>
  return
}

// -----
func.func @hadamard_c3(%x: tensor<8x64xf32>) {
  // expected-error @below {{expected 2 signs, each 1 or -1}}
  %0 = fpq.hadamard %x size 2 signs [1, 0] : tensor<8x64xf32>
  return
}

// -----
func.func @slice_c1(%q: !fpq.tensor<8x64xf32, mxfp4>) {
  // expected-error @below {{expected a result with the slice's sizes}}
  %0 = fpq.slice %q[0, 0] [4, 32] : !fpq.tensor<8x64xf32, mxfp4> -> !fpq.tensor<4x64xf32, mxfp4>
  return
}

// -----
func.func @slice_c2(%q: !fpq.tensor<8x64xf32, nf4_dq>) {
  // expected-error @below {{cannot cut nested scales}}
  %0 = fpq.slice %q[0, 0] [4, 64] : !fpq.tensor<8x64xf32, nf4_dq> -> !fpq.tensor<4x64xf32, nf4_dq>
  return
}

// -----
func.func @slice_c3_range(%q: !fpq.tensor<8x64xf32, mxfp4>) {
  // expected-error @below {{runs past dimension 0}}
  %0 = fpq.slice %q[5, 0] [4, 64] : !fpq.tensor<8x64xf32, mxfp4> -> !fpq.tensor<4x64xf32, mxfp4>
  return
}

// -----
func.func @slice_c3_blocks(%q: !fpq.tensor<8x64xf32, mxfp4>) {
  // expected-error @below {{at multiples of 32}}
  %0 = fpq.slice %q[0, 16] [8, 32] : !fpq.tensor<8x64xf32, mxfp4> -> !fpq.tensor<8x32xf32, mxfp4>
  return
}

// -----
func.func @reshape_c1(%q: !fpq.tensor<8x64xf32, mxfp4>) {
  // expected-error @below {{expected a result of 512 elements}}
  %0 = fpq.reshape %q : !fpq.tensor<8x64xf32, mxfp4> -> !fpq.tensor<4x64xf32, mxfp4>
  return
}

// -----
func.func @reshape_c2(%q: !fpq.tensor<8x64xf32, mxfp4>) {
  // expected-error @below {{expected 1 dynamic sizes, but got 0}}
  %0 = fpq.reshape %q : !fpq.tensor<8x64xf32, mxfp4> -> !fpq.tensor<?x64xf32, mxfp4>
  return
}

// -----
func.func @reshape_c3(%q: !fpq.tensor<8x64xf32, mxfp4>) {
  // expected-error @below {{expected rows that are multiples of 32}}
  %0 = fpq.reshape %q : !fpq.tensor<8x64xf32, mxfp4> -> !fpq.tensor<32x16xf32, mxfp4>
  return
}

// -----
func.func @assert_c1(%holds: i1, %size: index) {
  // expected-error @below {{expected 2 values for its detail, but got 1}}
  fpq.assert %holds, "sizes differ", "{} and {}"(%size)
  return
}

// -----

func.func @quantize_unknown_rule_in_generic_form(%x: tensor<64xf32>) {
  // expected-error @below {{Invalid attribute `scale_rule` in property conversion: "up"}}
  %0 = "fpq.quantize"(%x) <{operandSegmentSizes = array<i32: 1, 0, 0>, scale_rule = "up"}> : (tensor<64xf32>) -> !fpq.tensor<64xf32, mxfp4>
  return
}

// -----
func.func @attention_c1(%q: tensor<6x4x8xf32>, %k: tensor<4x8xf32>) {
  // expected-error @below {{the same rank, of 3 or more, but got 2 and 3}}
  %0 = fpq.attention %q, %k, %k : tensor<6x4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32> -> tensor<6x4x8xf32>
  return
}

// -----
func.func @attention_c2(%q: tensor<6x4x8xf32>, %k: tensor<6x4x8xf32>, %m: tensor<4x4xf32>) {
  // expected-error @below {{expected a mask of rank 3}}
  %0 = fpq.attention %q, %k, %k mask(%m : tensor<4x4xf32>) : tensor<6x4x8xf32>, tensor<6x4x8xf32>, tensor<6x4x8xf32> -> tensor<6x4x8xf32>
  return
}

// -----
func.func @attention_c3(%q: tensor<6x4x8xf32>, %k: tensor<6x4x8xf32>, %m: tensor<1x4x5xf32>) {
  // expected-error @below {{expected the same S}}
  %0 = fpq.attention %q, %k, %k mask(%m : tensor<1x4x5xf32>) : tensor<6x4x8xf32>, tensor<6x4x8xf32>, tensor<6x4x8xf32> -> tensor<6x4x8xf32>
  return
}

// -----
func.func @attention_c4(%q: tensor<6x4x8xf32>, %k: tensor<4x4x8xf32>) {
  // expected-error @below {{expected the key heads to divide the query heads, but got 4 and 6}}
  %0 = fpq.attention %q, %k, %k : tensor<6x4x8xf32>, tensor<4x4x8xf32>, tensor<4x4x8xf32> -> tensor<6x4x8xf32>
  return
}

// -----
func.func @attention_c5_not_causal(%q: tensor<6x4x8xf32>, %k: tensor<6x4x8xf32>) {
  // expected-error @below {{has a window, but no causal offset}}
  %0 = fpq.attention %q, %k, %k window 2 : tensor<6x4x8xf32>, tensor<6x4x8xf32>, tensor<6x4x8xf32> -> tensor<6x4x8xf32>
  return
}

// -----
func.func @attention_c5_empty(%q: tensor<6x4x8xf32>, %k: tensor<6x4x8xf32>, %i: index) {
  // expected-error @below {{expected a window of 1 to 2^48, but got 0}}
  %0 = fpq.attention %q, %k, %k causal(%i) window 0 : tensor<6x4x8xf32>, tensor<6x4x8xf32>, tensor<6x4x8xf32> -> tensor<6x4x8xf32>
  return
}

// -----
func.func @attention_c6(%q: tensor<6x4x8xf32>, %k: tensor<6x4x8xf32>) {
  // expected-error @below {{expected a positive, finite soft cap}}
  %0 = fpq.attention %q, %k, %k soft_cap -1.0 : tensor<6x4x8xf32>, tensor<6x4x8xf32>, tensor<6x4x8xf32> -> tensor<6x4x8xf32>
  return
}

// -----
func.func @insert_slice_c1(%a: !fpq.tensor<2x32xf32, int8>, %b: !fpq.tensor<8x64xf32, mxfp4>) {
  // expected-error @below {{expected a result with the scheme}}
  %0 = fpq.insert_slice %a into %b[0, 0] : !fpq.tensor<2x32xf32, int8> into !fpq.tensor<8x64xf32, mxfp4>
  return
}

// -----
func.func @insert_slice_c2(%a: !fpq.tensor<2x64xf32, nf4_dq>, %b: !fpq.tensor<8x64xf32, nf4_dq>) {
  // expected-error @below {{cannot cut nested scales}}
  %0 = fpq.insert_slice %a into %b[0, 0] : !fpq.tensor<2x64xf32, nf4_dq> into !fpq.tensor<8x64xf32, nf4_dq>
  return
}

// -----
func.func @insert_slice_c3(%a: !fpq.tensor<2x32xf32, mxfp4>, %b: !fpq.tensor<8x64xf32, mxfp4>) {
  // expected-error @below {{at multiples of 32}}
  %0 = fpq.insert_slice %a into %b[0, 16] : !fpq.tensor<2x32xf32, mxfp4> into !fpq.tensor<8x64xf32, mxfp4>
  return
}

// -----
func.func @patches_c1(%x: tensor<8x4xf32>) {
  // expected-error @below {{one element type and one rank}}
  %0 = fpq.patches %x window [3] strides [1] dilations [1] padding [0] : tensor<8x4xf32> -> tensor<6x12xbf16>
  return
}

// -----
func.func @patches_c2(%x: tensor<8x4xf32>) {
  // expected-error @below {{expected 1 dynamic sizes, but got 0}}
  %0 = fpq.patches %x window [3] strides [1] dilations [1] padding [0] : tensor<8x4xf32> -> tensor<?x12xf32>
  return
}

// -----
func.func @patches_c3(%x: tensor<8x4xf32>) {
  // expected-error @below {{expected strides to have 1 entries from 1 to 2^31, but got [0]}}
  %0 = fpq.patches %x window [3] strides [0] dilations [1] padding [0] : tensor<8x4xf32> -> tensor<6x12xf32>
  return
}

// -----
func.func @patches_c4(%x: tensor<8x4xf32>) {
  // expected-error @below {{rows of that many for each tap}}
  %0 = fpq.patches %x window [3] strides [1] dilations [1] padding [0] : tensor<8x4xf32> -> tensor<6x8xf32>
  return
}
