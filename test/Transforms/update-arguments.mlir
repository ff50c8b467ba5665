// RUN: fpq-opt %s --fpq-update-arguments \
// RUN:   --one-shot-bufferize="bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map" \
// RUN:   --fpq-drop-updated-results | FileCheck %s

// CHECK-LABEL: func @in_place
// CHECK-SAME: (%[[STATE:.*]]: memref<4xf32>, %{{.*}}: f32, %{{.*}}: index) {
// CHECK-NOT: memref.copy
// CHECK: memref.store %{{.*}}, %[[STATE]]
// CHECK-NOT: memref.copy
// CHECK: return{{$}}
func.func @in_place(%state: tensor<4xf32>, %v: f32, %i: index)
    -> (tensor<4xf32> {fpq.updates = 0}) {
  %0 = tensor.insert %v into %state[%i] : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: func @old_value
// CHECK-SAME: (%[[STATE:.*]]: memref<4xf32>, %[[NEW:.*]]: memref<4xf32>)
// CHECK: fpq.assert %{{.*}}, "argument 0 is updated in place, but overlaps argument 1"
// CHECK: memref.copy %[[STATE]], %alloc
// CHECK: memref.copy %{{.*}}, %[[STATE]]
func.func @old_value(%state: tensor<4xf32>, %new: tensor<4xf32>)
    -> (tensor<4xf32>, tensor<4xf32> {fpq.updates = 0}) {
  return %state, %new : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: func @negative_plain_result
// CHECK-SAME: (%[[X:.*]]: memref<4xf32>) -> memref<4xf32>
// CHECK-NEXT: return %[[X]]
func.func @negative_plain_result(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
