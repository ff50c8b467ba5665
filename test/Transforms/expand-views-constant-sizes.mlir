// RUN: fpq-opt %s --fpq-expand-views | FileCheck %s
// REQUIRES: mlir-22

// MLIR 22 composes reshapes into such an op, and then cannot expand it. Later
// versions do not accept the op.
// CHECK-LABEL: func @constant_dynamic_sizes
// CHECK-DAG: %[[ROWS:.*]] = arith.constant 9
// CHECK-DAG: %[[COLUMNS:.*]] = arith.constant 4
// CHECK: memref.reinterpret_cast %{{.*}} to offset: [0], sizes: [%[[ROWS]], %[[COLUMNS]]], strides: [%[[COLUMNS]], 1]
func.func @constant_dynamic_sizes(%flat: memref<?xf32>) -> memref<?x?xf32> {
  %view = memref.expand_shape %flat [[0, 1]] output_shape [9, 4] : memref<?xf32> into memref<?x?xf32>
  return %view : memref<?x?xf32>
}
