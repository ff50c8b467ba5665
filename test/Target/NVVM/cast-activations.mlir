// RUN: fpq-opt %s --fpq-cast-activations | FileCheck %s

!w = !fpq.tensor<8x64xf32, mxfp4>
!half = !fpq.tensor<4x64xf32, bf16>
!byte = !fpq.tensor<4x64xf32, int8>

// CHECK-LABEL: func @to_bf16
// CHECK-NOT: fpq.quantize
// CHECK: %[[CAST:.*]] = linalg.generic
// CHECK: fpq.matmul ins(%[[CAST]], %arg1 : tensor<4x64xbf16>,
func.func @to_bf16(%x: tensor<4x64xf32>, %w: !w, %c: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %a = fpq.quantize %x : tensor<4x64xf32> -> !half
  %y = fpq.matmul ins(%a, %w : !half, !w) outs(%c : tensor<4x8xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: func @negative_scaled_or_returned
// CHECK-COUNT-2: fpq.quantize
// CHECK-NOT: linalg.generic
func.func @negative_scaled_or_returned(%x: tensor<4x64xf32>, %w: !w, %c: tensor<4x8xf32>) -> (tensor<4x8xf32>, !half) {
  %a = fpq.quantize %x : tensor<4x64xf32> -> !byte
  %b = fpq.quantize %x : tensor<4x64xf32> -> !half
  %y = fpq.matmul ins(%a, %w : !byte, !w) outs(%c : tensor<4x8xf32>) -> tensor<4x8xf32>
  return %y, %b : tensor<4x8xf32>, !half
}
