// RUN: fpq-opt %s --linalg-generalize-named-ops --fpq-fold-unit-dims | FileCheck %s

// CHECK-LABEL: func @row
// CHECK: linalg.generic {{.*}} ins(%{{.*}} : tensor<4xf32>
func.func @row(%x: tensor<1x4xf32>) -> tensor<1x4xf32> {
  %e = tensor.empty() : tensor<1x4xf32>
  %0 = linalg.negf ins(%x : tensor<1x4xf32>) outs(%e : tensor<1x4xf32>) -> tensor<1x4xf32>
  return %0 : tensor<1x4xf32>
}

// CHECK-LABEL: func @negative_window
// CHECK-NEXT: linalg.generic {{.*}} iterator_types = ["parallel", "reduction"]
func.func @negative_window(%x: tensor<?xf32>, %k: tensor<2xf32>, %y: tensor<1xf32>) -> tensor<1xf32> {
  %0 = linalg.conv_1d ins(%x, %k : tensor<?xf32>, tensor<2xf32>)
                      outs(%y : tensor<1xf32>) -> tensor<1xf32>
  return %0 : tensor<1xf32>
}
