// RUN: host-opt %s --fpq-quantize=weights=nvfp4 | FileCheck %s

// CHECK: fpq.matmul ins({{.*}} !fpq.tensor<8x32xf32, nvfp4>)
func.func @f(%x: tensor<2x32xf32>, %c: tensor<2x8xf32>) -> tensor<2x8xf32> {
  %w = arith.constant dense<0.5> : tensor<32x8xf32>
  %y = linalg.matmul ins(%x, %w : tensor<2x32xf32>, tensor<32x8xf32>)
                     outs(%c : tensor<2x8xf32>) -> tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}
