// RUN: fpq-opt %s --fpq-set-chip=chip=sm_89 --fpq-pack-device-weights | FileCheck %s

!q = !fpq.tensor<64x256xbf16, mxfp4>

// CHECK-LABEL: func @constant
// CHECK-NEXT: %[[W:.*]] = fpq.constant {{.*}} : !fpq.tensor<64x256xbf16, mxfp4, packed<fragments, columns = 64, word = 16, step = 128>>
// CHECK-NEXT: fpq.matmul ins(%arg0, %[[W]] :
func.func @constant(%x: tensor<8x256xbf16>, %c: tensor<8x64xf32>) -> tensor<8x64xf32> {
  %w = fpq.constant [dense<1> : tensor<64x128xi8>, dense<127> : tensor<64x8xi8>] : !q
  %y = fpq.matmul ins(%x, %w : tensor<8x256xbf16>, !q) outs(%c : tensor<8x64xf32>) -> tensor<8x64xf32>
  return %y : tensor<8x64xf32>
}

// CHECK-LABEL: func @negative_no_matmul
// CHECK-NEXT: fpq.dequantize %arg0
func.func @negative_no_matmul(%w: !q) -> tensor<64x256xf32> {
  %x = fpq.dequantize %w : !q -> tensor<64x256xf32>
  return %x : tensor<64x256xf32>
}
