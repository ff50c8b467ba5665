// RUN: fpq-opt %s --fpq-instrument=schemes=mxfp4 --verify-diagnostics | FileCheck %s

// The one row has the input's largest magnitude, and the squares of the product
// and of its error.
// CHECK-LABEL: func @main
// CHECK-SAME: -> (tensor<2x8xf32>, tensor<1x3xf32> {fpq.layers = [{name = "main#0", shape = [8, 32]}]})
// CHECK-DAG: %[[Y:.*]] = linalg.matmul
// CHECK-DAG: fpq.matmul
// CHECK: return %[[Y]], %{{.*}}
func.func @main(%x: tensor<2x32xf32>, %c: tensor<2x8xf32>) -> tensor<2x8xf32> {
  %w = arith.constant dense<0.3> : tensor<32x8xf32>
  // expected-remark @below {{main#0 8x32}}
  %y = linalg.matmul ins(%x, %w : tensor<2x32xf32>, tensor<32x8xf32>) outs(%c : tensor<2x8xf32>) -> tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}

// CHECK-LABEL: func @negative_not_the_entry
// CHECK-NEXT: arith.constant
// CHECK-NEXT: %[[Y:.*]] = linalg.matmul
// CHECK-NEXT: return %[[Y]] :
func.func @negative_not_the_entry(%x: tensor<2x32xf32>, %c: tensor<2x8xf32>) -> tensor<2x8xf32> {
  %w = arith.constant dense<0.3> : tensor<32x8xf32>
  // expected-remark @below {{left alone, since it is not in the entry's own block}}
  %y = linalg.matmul ins(%x, %w : tensor<2x32xf32>, tensor<32x8xf32>) outs(%c : tensor<2x8xf32>) -> tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}
