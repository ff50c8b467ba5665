// RUN: fpq-opt %s --fpq-linalg-to-kernels | FileCheck %s

// The initial sums are an input, and the result is a new tensor.
// CHECK-LABEL: func @reduction
// CHECK: %[[NEW:.*]] = tensor.empty(%{{.*}}) : tensor<?xf32>
// CHECK: fpq.launch @[[REDUCE:.*]] tiles{{.*}} ins(%arg0, {{.*}}%arg1, {{.*}} outs(%[[NEW]] :
func.func @reduction(%x: tensor<?x64xf32>, %init: tensor<?xf32>) -> tensor<?xf32> {
  %y = linalg.reduce {arith.addf} ins(%x : tensor<?x64xf32>) outs(%init : tensor<?xf32>) dimensions = [1]
  return %y : tensor<?xf32>
}

// CHECK-LABEL: func @lookup
// CHECK: fpq.launch @[[LOOKUP:.*]] tiles{{.*}} ins(%arg0, %arg1 :
func.func @lookup(%table: tensor<9xf32>, %ids: tensor<4xi64>) -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  %y = linalg.map ins(%ids : tensor<4xi64>) outs(%empty : tensor<4xf32>) (%id: i64, %old: f32) {
    %index = arith.index_cast %id : i64 to index
    %value = tensor.extract %table[%index] : tensor<9xf32>
    linalg.yield %value : f32
  }
  return %y : tensor<4xf32>
}

// CHECK-LABEL: func @negative_packed_elements
// CHECK-NEXT: linalg.add
func.func @negative_packed_elements(%x: tensor<8xi4>) -> tensor<8xi4> {
  %y = linalg.add ins(%x, %x : tensor<8xi4>, tensor<8xi4>) outs(%x : tensor<8xi4>) -> tensor<8xi4>
  return %y : tensor<8xi4>
}

// CHECK-LABEL: func @insertions
// CHECK: %[[COPY:.*]] = fpq.launch @fpq_insert
// CHECK-NEXT: tensor.insert_slice %arg1 into %[[COPY]]
func.func @insertions(%x: tensor<8xf32>, %part: tensor<2xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %first = tensor.insert_slice %part into %x[0][2][1] : tensor<2xf32> into tensor<8xf32>
  %second = tensor.insert_slice %part into %first[4][2][1] : tensor<2xf32> into tensor<8xf32>
  return %x, %second : tensor<8xf32>, tensor<8xf32>
}

// CHECK: func private @[[REDUCE]](
// CHECK: linalg.copy ins(%{{.*}} outs(%[[TILE:.*]] : memref
// CHECK-NEXT: linalg.reduce {{.*}} outs(%[[TILE]] :

// CHECK: func private @[[LOOKUP]](
// CHECK-NOT: linalg.copy
// CHECK: memref.load
