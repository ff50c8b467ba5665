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

// CHECK-LABEL: @pool
// CHECK: vector.load %arg0{{.*}} vector<32xf32>
// CHECK: arith.maximumf {{.*}} : vector<32xf32>
func.func @pool(%x: memref<1x9x64xf32>, %window: memref<3xf32>, %y: memref<1x4x64xf32>) {
  linalg.pooling_nwc_max {strides = dense<2> : vector<1xi64>}
      ins(%x, %window : memref<1x9x64xf32>, memref<3xf32>) outs(%y : memref<1x4x64xf32>)
  return
}

// A window with a stride is read lane by lane.
// CHECK-LABEL: @depthwise
// CHECK: vector.from_elements {{.*}} : vector<4xf32>
// CHECK: arith.mulf {{.*}} : vector<4xf32>
func.func @depthwise(%x: memref<1x2x9xf32>, %w: memref<2x3xf32>, %y: memref<1x2x4xf32>) {
  linalg.depthwise_conv_1d_ncw_cw {strides = dense<2> : vector<1xi64>}
      ins(%x, %w : memref<1x2x9xf32>, memref<2x3xf32>) outs(%y : memref<1x2x4xf32>)
  return
}
