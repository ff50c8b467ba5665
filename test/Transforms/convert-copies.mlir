// RUN: fpq-opt %s --fpq-convert-copies | FileCheck %s

// CHECK-LABEL: func @strided
// CHECK-NEXT: linalg.copy ins(%arg0 : {{.*}}) outs(%arg1 :
// CHECK-NEXT: return
func.func @strided(%from: memref<4xf32, strided<[2]>>, %to: memref<4xf32>) {
  memref.copy %from, %to : memref<4xf32, strided<[2]>> to memref<4xf32>
  return
}

// CHECK-LABEL: func @no_elements
// CHECK-NEXT: return
func.func @no_elements(%from: memref<0xf32>, %to: memref<0xf32>) {
  memref.copy %from, %to : memref<0xf32> to memref<0xf32>
  return
}

// CHECK-LABEL: func @negative_unranked
// CHECK-NEXT: memref.copy
func.func @negative_unranked(%from: memref<*xf32>, %to: memref<*xf32>) {
  memref.copy %from, %to : memref<*xf32> to memref<*xf32>
  return
}
