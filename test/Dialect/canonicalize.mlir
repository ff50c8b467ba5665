// RUN: fpq-opt %s --split-input-file --canonicalize | FileCheck %s

// CHECK-LABEL: @quantize_constant
// CHECK-NEXT: fpq.constant [dense_resource<[[DATA:w.data_[0-9a-f]+]]> : tensor<16xi8>, dense_resource<[[SCALES:w.scales_[0-9a-f]+]]> : tensor<1xi8>]
// CHECK-NEXT: return
// CHECK: [[DATA]]: "0x4000000027000000000000000000000000000000"
// CHECK: [[SCALES]]: "0x400000007F"
// CHECK-NOT: w:
func.func @quantize_constant() -> !fpq.tensor<2xf32, mxfp4> {
  %w = arith.constant dense_resource<w> : tensor<2xf32>
  %q = fpq.quantize %w : tensor<2xf32> -> !fpq.tensor<2xf32, mxfp4>
  return %q : !fpq.tensor<2xf32, mxfp4>
}
{-# dialect_resources: { builtin: { w: "0x040000000000C0400000803F" } } #-}

// -----
// CHECK-LABEL: @negative_elided_blob
// CHECK: fpq.quantize
func.func @negative_elided_blob() -> !fpq.tensor<2xf32, mxfp4> {
  %w = arith.constant dense_resource<__elided__> : tensor<2xf32>
  %q = fpq.quantize %w : tensor<2xf32> -> !fpq.tensor<2xf32, mxfp4>
  return %q : !fpq.tensor<2xf32, mxfp4>
}

// -----
// CHECK-LABEL: @dequantize_small_constant
// CHECK-NEXT: arith.constant dense<[0.000000e+00, 5.000000e-01, 6.000000e+00, -6.000000e+00]>
func.func @dequantize_small_constant() -> tensor<4xf32> {
  %data = arith.constant dense<[0x10, 0xF7]> : tensor<2xi8>
  %q = fpq.assemble %data : tensor<2xi8> -> !fpq.tensor<4xf32, e2m1>
  %x = fpq.dequantize %q : !fpq.tensor<4xf32, e2m1> -> tensor<4xf32>
  return %x : tensor<4xf32>
}

// CHECK-LABEL: @negative_dequantize_weight
// CHECK: fpq.dequantize
func.func @negative_dequantize_weight() -> tensor<256x256xf32> {
  %q = fpq.constant [dense<1> : tensor<256x256xi8>] : !fpq.tensor<256x256xf32, e4m3>
  %x = fpq.dequantize %q : !fpq.tensor<256x256xf32, e4m3> -> tensor<256x256xf32>
  return %x : tensor<256x256xf32>
}

// -----
!q = !fpq.tensor<8x64xf32, mxfp4>

// CHECK-LABEL: @assemble_of_disassemble
// CHECK-NEXT: return %arg0
func.func @assemble_of_disassemble(%q: !q) -> !q {
  %data, %scales = fpq.disassemble %q : !q -> tensor<8x32xi8>, tensor<8x2xi8>
  %r = fpq.assemble %data, %scales : tensor<8x32xi8>, tensor<8x2xi8> -> !q
  return %r : !q
}

// CHECK-LABEL: @disassemble_of_assemble
// CHECK-NEXT: return %arg1
func.func @disassemble_of_assemble(%data: tensor<8x32xi8>, %scales: tensor<8x2xi8>) -> tensor<8x2xi8> {
  %q = fpq.assemble %data, %scales : tensor<8x32xi8>, tensor<8x2xi8> -> !q
  %parts:2 = fpq.disassemble %q : !q -> tensor<8x32xi8>, tensor<8x2xi8>
  return %parts#1 : tensor<8x2xi8>
}

// Another rule may have chosen the scales, so quantizing again may change them.
// CHECK-LABEL: @negative_quantize_of_dequantize
// CHECK: fpq.quantize
func.func @negative_quantize_of_dequantize(%q: !q) -> !q {
  %x = fpq.dequantize %q : !q -> tensor<8x64xf32>
  %r = fpq.quantize %x : tensor<8x64xf32> -> !q
  return %r : !q
}

// Only the f32 copy is exact.
// CHECK-LABEL: @matmul_of_dequantize
// CHECK: fpq.matmul ins(%{{.*}}, %arg0 : tensor<8x64xbf16>, !fpq.tensor<8x64xf32, mxfp4>)
func.func @matmul_of_dequantize(%q: !q, %c: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %a = fpq.dequantize %q : !q -> tensor<8x64xbf16>
  %w = fpq.dequantize %q : !q -> tensor<8x64xf32>
  %y = fpq.matmul ins(%a, %w : tensor<8x64xbf16>, tensor<8x64xf32>) outs(%c : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// -----
// CHECK-LABEL: @dim
// CHECK-DAG: %[[K:.*]] = arith.constant 64
// CHECK-DAG: %[[M:.*]] = tensor.dim %arg0
// CHECK-NEXT: return %[[M]], %[[K]]
func.func @dim(%x: tensor<?x64xf32>) -> (index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %q = fpq.quantize %x : tensor<?x64xf32> -> !fpq.tensor<?x64xf32, mxfp4>
  %m = fpq.dim %q, %c0 : !fpq.tensor<?x64xf32, mxfp4>
  %k = fpq.dim %q, %c1 : !fpq.tensor<?x64xf32, mxfp4>
  return %m, %k : index, index
}

// -----
// Rows are interleaved by the word, and the last one fills the panel.
// CHECK-LABEL: @pack_constant
// CHECK-NEXT: fpq.constant [dense_resource<[[DATA:.*]]> : tensor<2x2x2xi8>]
// CHECK: [[DATA]]: "0x400000000103020405050606"
!packed = !fpq.tensor<3x2xf32, e4m3, packed<columns = 2, word = 8, step = 1>>
func.func @pack_constant() -> !packed {
  %q = fpq.constant [dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi8>] : !fpq.tensor<3x2xf32, e4m3>
  %p = fpq.pack %q : !fpq.tensor<3x2xf32, e4m3> -> !packed
  return %p : !packed
}

// -----

// CHECK-LABEL: func @assertions
// CHECK-NEXT: fpq.assert %{{.*}}, "first", "{}"(%{{.*}})
// CHECK-NEXT: return
func.func @assertions(%holds: i1, %size: index) {
  %true = arith.constant true
  fpq.assert %true, "always", "{}"(%size)
  fpq.assert %holds, "first", "{}"(%size)
  fpq.assert %holds, "again", "{}"(%size)
  return
}
