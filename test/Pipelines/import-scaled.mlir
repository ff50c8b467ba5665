// RUN: fpq-opt %docs/examples/scaled.mlir --fpq-import-scaled -o %t
// RUN: FileCheck %s --check-prefix=IN --implicit-check-not=scaling_extf < %t
// RUN: fpq-opt %t --fpq-lower-to-linalg=scaling-extf=true | mlir-opt | FileCheck %s --check-prefix=OUT
// RUN: fpq-opt %s --fpq-import-scaled --verify-diagnostics | FileCheck %s

// IN: %[[W:.*]] = fpq.constant {{.*}} : !fpq.tensor<8x64xf32, mxfp4>
// IN: fpq.matmul ins(%{{.*}}, %[[W]] : !fpq.tensor<4x64xf32, mxfp8_e4m3>,

// OUT: iterator_types = ["parallel", "parallel", "reduction", "reduction"]} ins({{.*}} : tensor<4x2x32xf8E4M3FN>, tensor<8x2x32xf4E2M1FN>, tensor<4x2xf8E8M0FNU>, tensor<8x2xf8E8M0FNU>)
// OUT-COUNT-2: arith.scaling_extf

// A cast that feeds a matmul is never unpacked.
// CHECK-LABEL: @tosa
// CHECK-NOT: linalg.generic
// CHECK: %[[A:.*]] = fpq.quantize %arg0 : tensor<2x4x64xf32> -> !fpq.tensor<2x4x64xf32, mxfp4>
// CHECK: fpq.matmul ins(%[[A]], %{{.*}} : {{.*}}, !fpq.tensor<8x64xf32, mxfp4>)
func.func @tosa(%x: tensor<2x4x64xf32>) -> tensor<2x4x8xf32> {
  %w = "tosa.const"() {values = dense<1.5> : tensor<1x8x64xf4E2M1FN>} : () -> tensor<1x8x64xf4E2M1FN>
  %s = "tosa.const"() {values = dense<0.25> : tensor<1x8x2xf8E8M0FNU>} : () -> tensor<1x8x2xf8E8M0FNU>
  %v:2 = tosa.cast_to_block_scaled %x {block_size = #tosa.block_size<BLOCK_SIZE_32>}
      : (tensor<2x4x64xf32>) -> (tensor<2x4x64xf4E2M1FN>, tensor<2x4x2xf8E8M0FNU>)
  %y = tosa.matmul_t_block_scaled %v#0, %v#1, %w, %s {block_size = #tosa.block_size<BLOCK_SIZE_32>}
      : (tensor<2x4x64xf4E2M1FN>, tensor<2x4x2xf8E8M0FNU>, tensor<1x8x64xf4E2M1FN>, tensor<1x8x2xf8E8M0FNU>) -> tensor<2x4x8xf32>
  return %y : tensor<2x4x8xf32>
}

// CHECK-LABEL: @float_scale
// CHECK: arith.scaling_extf
func.func @float_scale(%x: f4E2M1FN, %scale: f32) -> f32 {
  // expected-remark @below {{left as it is}}
  %y = arith.scaling_extf %x, %scale : f4E2M1FN, f32 to f32
  return %y : f32
}
