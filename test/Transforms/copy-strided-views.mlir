// RUN: fpq-opt %s --fpq-copy-strided-views | FileCheck %s

// CHECK-LABEL: func @dynamic_strides
// CHECK: memref.extract_strided_metadata %arg0
// CHECK: scf.if
// CHECK-NEXT: memref.cast %arg0
// CHECK: else
// CHECK: %[[COPY:.*]] = memref.alloc
// CHECK: memref.copy %arg0, %[[COPY]]
func.func @dynamic_strides(%view: memref<2x?xf32, strided<[?, 1]>>) -> memref<2x?xf32> {
  %0 = memref.cast %view : memref<2x?xf32, strided<[?, 1]>> to memref<2x?xf32>
  return %0 : memref<2x?xf32>
}

// CHECK-LABEL: func @negative_known_to_be_contiguous
// CHECK-NEXT: memref.cast
// CHECK-NEXT: return
func.func @negative_known_to_be_contiguous(%view: memref<?x4xf32, strided<[4, 1]>>) -> memref<?x4xf32> {
  %0 = memref.cast %view : memref<?x4xf32, strided<[4, 1]>> to memref<?x4xf32>
  return %0 : memref<?x4xf32>
}
