// RUN: fpq-opt %s --fpq-move-buffers-to-device | FileCheck %s

// CHECK-LABEL: func @store
// CHECK-SAME: memref<8xf32, 1>
// CHECK-NEXT: %[[ELEMENT:.*]] = memref.subview %arg0[%arg1] [1] [1]
// CHECK-NEXT: linalg.fill ins(%arg2 : f32) outs(%[[ELEMENT]] :
// CHECK-NEXT: return
func.func @store(%buffer: memref<8xf32>, %i: index, %value: f32) {
  memref.store %value, %buffer[%i] : memref<8xf32>
  return
}

// CHECK-LABEL: func @negative_load
// CHECK-NEXT: memref.load %arg0[] : memref<f32, 1>
func.func @negative_load(%buffer: memref<f32>) -> f32 {
  %value = memref.load %buffer[] : memref<f32>
  return %value : f32
}
