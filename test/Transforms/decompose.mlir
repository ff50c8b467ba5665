// RUN: fpq-opt %s --fpq-decompose | FileCheck %s

// CHECK-LABEL: func @softmax
// CHECK-NOT: linalg.softmax
// CHECK: arith.maxnumf
// CHECK: math.exp
// CHECK: arith.divf
func.func @softmax(%x: tensor<2x8xf32>) -> tensor<2x8xf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<2x8xf32>) outs(%x : tensor<2x8xf32>) -> tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}

// CHECK-LABEL: func @softmax_of_unlike_types
// CHECK-NOT: linalg.softmax
// CHECK: arith.divf
// CHECK: tensor.cast %{{.*}} : tensor<2x?xf32> to tensor<?x8xf32>
func.func @softmax_of_unlike_types(%x: tensor<2x?xf32>, %out: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<2x?xf32>) outs(%out : tensor<?x8xf32>) -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// CHECK-LABEL: func @concat
// CHECK: %[[HALF:.*]] = tensor.insert_slice %arg0 into %{{.*}}[0] [4] [1]
// CHECK: tensor.insert_slice %arg1 into %[[HALF]][4] [4] [1]
func.func @concat(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<8xf32> {
  %y = tensor.concat dim(0) %a, %b : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: func @negative_named_op
// CHECK-NEXT: linalg.matmul
func.func @negative_named_op(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %y = linalg.matmul ins(%x, %x : tensor<4x4xf32>, tensor<4x4xf32>) outs(%x : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}
