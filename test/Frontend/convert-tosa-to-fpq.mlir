// RUN: fpq-opt %s --convert-tosa-to-fpq | FileCheck %s

// CHECK-LABEL: func @cast_to_blocks
// CHECK: fpq.quantize %arg0 {{.*}}-> !fpq.tensor<4x64xf32, mxfp4>
// CHECK-NOT: tosa.
func.func @cast_to_blocks(%x: tensor<4x64xf32>) -> (tensor<4x64xf4E2M1FN>, tensor<4x2xf8E8M0FNU>) {
  %q:2 = tosa.cast_to_block_scaled %x {block_size = #tosa.block_size<BLOCK_SIZE_32>}
      : (tensor<4x64xf32>) -> (tensor<4x64xf4E2M1FN>, tensor<4x2xf8E8M0FNU>)
  return %q#0, %q#1 : tensor<4x64xf4E2M1FN>, tensor<4x2xf8E8M0FNU>
}

// CHECK-LABEL: func @cast_from_blocks
// CHECK: %[[Q:.*]] = fpq.assemble {{.*}} -> !fpq.tensor<4x64xf32, mxfp8_e4m3>
// CHECK: %[[Y:.*]] = fpq.dequantize %[[Q]]
// CHECK: return %[[Y]]
func.func @cast_from_blocks(%x: tensor<4x64xf8E4M3FN>, %scales: tensor<4x2xf8E8M0FNU>) -> tensor<4x64xf32> {
  %y = tosa.cast_from_block_scaled %x, %scales {block_size = #tosa.block_size<BLOCK_SIZE_32>}
      : (tensor<4x64xf8E4M3FN>, tensor<4x2xf8E8M0FNU>) -> tensor<4x64xf32>
  return %y : tensor<4x64xf32>
}

// CHECK-LABEL: func @negative_other_op
// CHECK-NEXT: tosa.abs
func.func @negative_other_op(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = tosa.abs %x : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
