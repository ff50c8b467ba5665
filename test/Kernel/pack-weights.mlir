// RUN: fpq-opt %s --fpq-set-processor="triple=x86_64-linux-gnu cpu=haswell" --fpq-pack-weights | FileCheck %s

!q = !fpq.tensor<8x64xf32, mxfp4>

// CHECK-LABEL: func @constant
// CHECK-NEXT: %[[W:.*]] = fpq.constant {{.*}} : !fpq.tensor<8x64xf32, mxfp4, packed<columns = 16, word = 32, step = 32>>
// CHECK-NEXT: fpq.matmul ins(%arg0, %[[W]] :
func.func @constant(%x: tensor<2x64xf32>, %c: tensor<2x8xf32>) -> tensor<2x8xf32> {
  %w = fpq.constant [dense<1> : tensor<8x32xi8>, dense<127> : tensor<8x2xi8>] : !q
  %y = fpq.matmul ins(%x, %w : tensor<2x64xf32>, !q) outs(%c : tensor<2x8xf32>) -> tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}

// CHECK-LABEL: func @argument
// CHECK-NEXT: %[[W:.*]] = fpq.pack %arg1
// CHECK-NEXT: fpq.matmul ins(%arg0, %[[W]] :
func.func @argument(%x: tensor<2x64xf32>, %w: !q, %c: tensor<2x8xf32>) -> tensor<2x8xf32> {
  %y = fpq.matmul ins(%x, %w : tensor<2x64xf32>, !q) outs(%c : tensor<2x8xf32>) -> tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}

// CHECK-LABEL: func @negative_no_matmul
// CHECK-NEXT: fpq.dequantize %arg0
func.func @negative_no_matmul(%w: !q) -> tensor<8x64xf32> {
  %x = fpq.dequantize %w : !q -> tensor<8x64xf32>
  return %x : tensor<8x64xf32>
}
