// RUN: fpq-opt %s --fpq-drop-updated-results | FileCheck %s

// `--fpq-update-arguments` leaves `fpq.updated` on the argument.
// CHECK-LABEL: func @in_place
// CHECK-SAME: (%{{.*}}: memref<4xf32>) {
// CHECK-NOT: memref.copy
// CHECK: return{{$}}
func.func @in_place(%state: memref<4xf32> {fpq.updated = 0}) -> (memref<4xf32> {fpq.updates = 0}) {
  return %state : memref<4xf32>
}

// CHECK-LABEL: func @elsewhere
// CHECK: fpq.assert %{{.*}}, "argument 0 is updated in place, but overlaps argument 1"
// CHECK: memref.copy %{{.*}}, %arg0
// CHECK: return{{$}}
func.func @elsewhere(%state: memref<4xf32> {fpq.updated = 0}, %new: memref<4xf32>) -> (memref<4xf32> {fpq.updates = 0}) {
  return %new : memref<4xf32>
}

// CHECK-LABEL: func @negative_plain_result
// CHECK-NEXT: return %arg0
func.func @negative_plain_result(%x: memref<4xf32>) -> memref<4xf32> {
  return %x : memref<4xf32>
}
