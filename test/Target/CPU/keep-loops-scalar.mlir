// RUN: fpq-opt %s --fpq-keep-loops-scalar | FileCheck %s

// CHECK: #[[AS_WRITTEN:.*]] = #llvm.loop_annotation<disableNonforced = true>
// CHECK: scf.for
// CHECK: } {loop_annotation = #[[AS_WRITTEN]]}
func.func @fill(%buffer: memref<?xf32>, %value: f32, %begin: index, %end: index, %step: index) {
  scf.for %i = %begin to %end step %step {
    memref.store %value, %buffer[%i] : memref<?xf32>
  }
  return
}

// CHECK-LABEL: func @negative_parallel_loop
// CHECK-NOT: loop_annotation
func.func @negative_parallel_loop(%buffer: memref<8xf32>, %value: f32) {
  scf.forall (%i) in (8) {
    memref.store %value, %buffer[%i] : memref<8xf32>
  }
  return
}
