// RUN: fpq-opt %s --fpq-expand-views | FileCheck %s

// CHECK-LABEL: func @two_dynamic_sizes
// CHECK-SAME: %[[ROWS:[^:]*]]: index, %[[COLUMNS:[^:]*]]: index
// CHECK: memref.reinterpret_cast %{{.*}} to offset: [0], sizes: [%[[ROWS]], %[[COLUMNS]]], strides: [%[[COLUMNS]], 1]
func.func @two_dynamic_sizes(%rows: index, %columns: index, %flat: memref<?xf32>) -> memref<?x?xf32> {
  %view = memref.expand_shape %flat [[0, 1]] output_shape [%rows, %columns] : memref<?xf32> into memref<?x?xf32>
  return %view : memref<?x?xf32>
}

// CHECK-LABEL: func @subview
// CHECK: memref.reinterpret_cast %{{.*}} to offset: [2], sizes: [3], strides: [2]
func.func @subview(%whole: memref<8xf32>) -> memref<3xf32, strided<[2], offset: 2>> {
  %view = memref.subview %whole[2] [3] [2] : memref<8xf32> to memref<3xf32, strided<[2], offset: 2>>
  return %view : memref<3xf32, strided<[2], offset: 2>>
}

// CHECK-LABEL: func @negative_tensor
// CHECK-NEXT: tensor.expand_shape
func.func @negative_tensor(%flat: tensor<8xf32>) -> tensor<2x4xf32> {
  %view = tensor.expand_shape %flat [[0, 1]] output_shape [2, 4] : tensor<8xf32> into tensor<2x4xf32>
  return %view : tensor<2x4xf32>
}
