// RUN: fpq-opt %s | fpq-opt | FileCheck %s
// RUN: fpq-opt %s --emit-bytecode | fpq-opt | FileCheck %s

// CHECK-LABEL: @round_trip
func.func @round_trip(%x: tensor<8x64xf32>, %a: tensor<?x64xf32>, %c: tensor<?x8xf32>) {
  // CHECK: fpq.quantize %{{.*}} {scale_rule = #fpq.scale_rule<even>} : tensor<8x64xf32> -> !fpq.tensor<8x64xf32, mxfp4>
  %q = fpq.quantize %x {scale_rule = "even"} : tensor<8x64xf32> -> !fpq.tensor<8x64xf32, mxfp4>
  // CHECK: fpq.dequantize %{{.*}} : !fpq.tensor<8x64xf32, mxfp4> -> tensor<8x64xbf16>
  %d = fpq.dequantize %q : !fpq.tensor<8x64xf32, mxfp4> -> tensor<8x64xbf16>
  // CHECK: fpq.matmul ins(%{{.*}}, %{{.*}} : tensor<?x64xf32>, !fpq.tensor<8x64xf32, mxfp4>) outs(%{{.*}} : tensor<?x8xf32>) -> tensor<?x8xf32>
  %y = fpq.matmul ins(%a, %q : tensor<?x64xf32>, !fpq.tensor<8x64xf32, mxfp4>)
                  outs(%c : tensor<?x8xf32>) -> tensor<?x8xf32>
  // CHECK: fpq.disassemble %{{.*}} : !fpq.tensor<8x64xf32, mxfp4> -> tensor<8x32xi8>, tensor<8x2xi8>
  %data, %scales = fpq.disassemble %q : !fpq.tensor<8x64xf32, mxfp4> -> tensor<8x32xi8>, tensor<8x2xi8>
  // CHECK: fpq.assemble %{{.*}}, %{{.*}} : tensor<8x32xi8>, tensor<8x2xi8> -> !fpq.tensor<8x64xf32, mxfp4>
  %r = fpq.assemble %data, %scales : tensor<8x32xi8>, tensor<8x2xi8> -> !fpq.tensor<8x64xf32, mxfp4>
  return
}

// A row is padded to whole blocks, then to whole bytes.
// CHECK-LABEL: @part_types
func.func @part_types(%nv: !fpq.tensor<3x17xf32, nvfp4>, %nf: !fpq.tensor<2x3x65xbf16, nf4>,
                      %six: !fpq.tensor<33xf32, mxfp6_e2m3>, %row: !fpq.tensor<?x7xf32, fp8_row>,
                      %tiles: !fpq.tensor<2x129x5xf32, fp8_block>, %bare: !fpq.tensor<3x7xf32, e2m1>) {
  // CHECK-COUNT-6: fpq.disassemble
  %0:3 = fpq.disassemble %nv : !fpq.tensor<3x17xf32, nvfp4> -> tensor<3x16xi8>, tensor<3x2xi8>, tensor<f32>
  %1:2 = fpq.disassemble %nf : !fpq.tensor<2x3x65xbf16, nf4> -> tensor<2x3x64xi8>, tensor<2x3x2xf32>
  %2:2 = fpq.disassemble %six : !fpq.tensor<33xf32, mxfp6_e2m3> -> tensor<48xi8>, tensor<2xi8>
  %3:2 = fpq.disassemble %row : !fpq.tensor<?x7xf32, fp8_row> -> tensor<?x7xi8>, tensor<?x1xf32>
  %4:2 = fpq.disassemble %tiles : !fpq.tensor<2x129x5xf32, fp8_block> -> tensor<2x129x128xi8>, tensor<2x2x1xf32>
  %5 = fpq.disassemble %bare : !fpq.tensor<3x7xf32, e2m1> -> tensor<3x4xi8>
  return
}

// CHECK-LABEL: @sizes_past_32_bits
func.func @sizes_past_32_bits(%q: !fpq.tensor<4294967296xf32, e2m1>) {
  // CHECK: -> tensor<2147483648xi8>
  %0 = fpq.disassemble %q : !fpq.tensor<4294967296xf32, e2m1> -> tensor<2147483648xi8>
  return
}

!q = !fpq.tensor<8x64xf32, nvfp4>
// CHECK-LABEL: @recipes_and_views
func.func @recipes_and_views(%x: tensor<8x64xf32>, %g: tensor<f32>, %offset: i64, %i: index,
                             %rows: tensor<2x?xi32>, %sizes: tensor<2xi64>, %c: tensor<8x4xf32>) {
  // CHECK: fpq.hadamard %{{.*}} size 2 signs [1, -1] : tensor<8x64xf32>
  %h = fpq.hadamard %x size 2 signs [1, -1] : tensor<8x64xf32>
  // CHECK: fpq.quantize %{{.*}} scale(%{{.*}} : tensor<f32>) offset(%{{.*}}) {rounding = #fpq.rounding<stochastic>, seed = 7 : i64}
  %q = fpq.quantize %h scale(%g : tensor<f32>) offset(%offset) {rounding = "stochastic", seed = 7} : tensor<8x64xf32> -> !q
  // CHECK: fpq.gather %{{.*}}[%{{.*}}] : !fpq.tensor<8x64xf32, nvfp4>, tensor<2x?xi32> -> tensor<2x?x64xbf16>
  %e = fpq.gather %q[%rows] : !q, tensor<2x?xi32> -> tensor<2x?x64xbf16>
  // CHECK: fpq.slice %{{.*}}[%{{.*}}, 16] [4, 32] : !fpq.tensor<8x64xf32, nvfp4> -> !fpq.tensor<4x32xf32, nvfp4>
  %s = fpq.slice %q[%i, 16] [4, 32] : !q -> !fpq.tensor<4x32xf32, nvfp4>
  // CHECK: fpq.reshape %{{.*}}(%{{.*}}) : !fpq.tensor<8x64xf32, nvfp4> -> !fpq.tensor<?x4x64xf32, nvfp4>
  %r = fpq.reshape %q(%i) : !q -> !fpq.tensor<?x4x64xf32, nvfp4>
  // CHECK: fpq.grouped_matmul ins(%{{.*}} : tensor<8x64xf32>, !fpq.tensor<?x4x64xf32, nvfp4>, tensor<2xi64>) outs
  %y = fpq.grouped_matmul ins(%x, %r, %sizes : tensor<8x64xf32>, !fpq.tensor<?x4x64xf32, nvfp4>, tensor<2xi64>)
                          outs(%c : tensor<8x4xf32>) -> tensor<8x4xf32>
  return
}

!cache = !fpq.tensor<2x?x64xf32, int8>
// CHECK-LABEL: @attention
func.func @attention(%q: tensor<6x?x64xf32>, %new: !cache, %cache: !cache, %mask: tensor<1x1x?xf16>,
                     %sinks: tensor<6xf32>, %scale: f32, %i: index) {
  // CHECK: fpq.insert_slice %{{.*}} into %{{.*}}[0, %{{.*}}, 0] : !fpq.tensor<2x?x64xf32, int8> into !fpq.tensor<2x?x64xf32, int8>
  %k = fpq.insert_slice %new into %cache[0, %i, 0] : !cache into !cache
  // CHECK: fpq.attention {{.*}} scale(%{{.*}}) soft_cap 3.000000e+01 mask(%{{.*}} : tensor<1x1x?xf16>) causal(%{{.*}}) window 4 sinks(%{{.*}} : tensor<6xf32>) nan_if_all_masked :
  %y = fpq.attention %q, %k, %k causal(%i) window 4 scale(%scale) soft_cap 30.0 mask(%mask : tensor<1x1x?xf16>)
      sinks(%sinks : tensor<6xf32>) nan_if_all_masked : tensor<6x?x64xf32>, !cache, !cache -> tensor<6x?x64xbf16>
  return
}

// CHECK-LABEL: @patches
func.func @patches(%x: tensor<?x8x4xf32>, %n: index) {
  // CHECK: fpq.patches %arg0(%arg1) window [1, 3] strides [1, 2] dilations [1, 1] padding [0, 1] : tensor<?x8x4xf32> -> tensor<?x4x12xf32>
  %rows = fpq.patches %x(%n) window [1, 3] strides [1, 2] dilations [1, 1] padding [0, 1] : tensor<?x8x4xf32> -> tensor<?x4x12xf32>
  return
}
