// RUN: fpq-opt %s --fpq-separate-results --cse --canonicalize | FileCheck %s

// CHECK-LABEL: func private @twice
// CHECK: memref.copy %[[FIRST:.*]], %[[SECOND:.*]] : memref<4xf32> to
// CHECK: return %[[FIRST]], %[[SECOND]]
func.func private @twice() -> (memref<4xf32>, memref<4xf32>) {
  %0 = memref.alloc() : memref<4xf32>
  return %0, %0 : memref<4xf32>, memref<4xf32>
}

// CHECK-LABEL: func @negative_not_called
// CHECK-NOT: memref.copy
func.func @negative_not_called() -> (memref<4xf32>, memref<4xf32>) {
  %0, %1 = call @twice() : () -> (memref<4xf32>, memref<4xf32>)
  return %1, %1 : memref<4xf32>, memref<4xf32>
}
