// RUN: fpq-opt %s --fpq-vectorize-kernels --canonicalize | FileCheck %s

// CHECK-LABEL: func @map
// CHECK: scf.for
// CHECK: arith.negf %{{.*}} : vector<32xf32>
// CHECK: arith.negf %{{.*}} : vector<6xf32>
func.func @map(%x: memref<70xf32>, %y: memref<70xf32>) {
  linalg.negf ins(%x : memref<70xf32>) outs(%y : memref<70xf32>)
  return
}

// Each lane takes the term, though it is the same in all.
// CHECK-LABEL: func @invariant_term
// CHECK: scf.for {{.*}} iter_args(%[[SUMS:.*]] = %{{.*}}) -> (vector<32xf32>)
// CHECK: %[[TERMS:.*]] = vector.broadcast %{{.*}} : f32 to vector<32xf32>
// CHECK: arith.addf %[[SUMS]], %[[TERMS]]
func.func @invariant_term(%x: memref<256xf32>, %term: f32, %y: memref<f32>) {
  linalg.reduce ins(%x : memref<256xf32>) outs(%y : memref<f32>) dimensions = [0]
    (%unused: f32, %sum: f32) {
      %0 = arith.addf %sum, %term : f32
      linalg.yield %0 : f32
    }
  return
}

// CHECK-LABEL: func @negative_recurrence
// CHECK-NEXT: linalg.reduce
func.func @negative_recurrence(%x: memref<256xf32>, %y: memref<f32>) {
  linalg.reduce {arith.subf} ins(%x : memref<256xf32>) outs(%y : memref<f32>) dimensions = [0]
  return
}
