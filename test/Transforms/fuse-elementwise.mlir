// RUN: fpq-opt %s --linalg-generalize-named-ops --fpq-fuse-elementwise | FileCheck %s

// CHECK-LABEL: func @chain
// CHECK: linalg.generic
// CHECK-NEXT: ^bb0
// CHECK-NEXT: math.exp
// CHECK-NEXT: math.absf
// CHECK-NOT: linalg.generic
func.func @chain(%x: tensor<8xf32>, %out: tensor<8xf32>) -> tensor<8xf32> {
  %0 = linalg.exp ins(%x : tensor<8xf32>) outs(%out : tensor<8xf32>) -> tensor<8xf32>
  %1 = linalg.abs ins(%0 : tensor<8xf32>) outs(%out : tensor<8xf32>) -> tensor<8xf32>
  return %1 : tensor<8xf32>
}

// Fused, each exponential would be computed four times.
// CHECK-LABEL: func @negative_repeated_work
// CHECK: math.exp
// CHECK: linalg.generic
func.func @negative_repeated_work(%x: tensor<8xf32>, %out: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %0 = linalg.exp ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) -> tensor<8xf32>
  %1 = linalg.broadcast ins(%0 : tensor<8xf32>) outs(%out : tensor<4x8xf32>) dimensions = [0]
  return %1 : tensor<4x8xf32>
}
