// RUN: fpq-opt %s --fpq-set-chip=chip=sm_89 --fpq-fuse-chains | FileCheck %s

!rows = memref<?x4096xf32, 1>
!sums = memref<?xf32, 1>

// CHECK-LABEL: func @norm
// CHECK-NOT: linalg.
// CHECK: fpq.launch
// CHECK-NEXT: return
func.func @norm(%x: !rows, %zero: f32, %n: index) {
  %sums = memref.alloc(%n) : !sums
  %y = memref.alloc(%n) : !rows
  linalg.fill ins(%zero : f32) outs(%sums : !sums)
  linalg.reduce { arith.addf } ins(%x : !rows) outs(%sums : !sums) dimensions = [1]
  linalg.broadcast ins(%sums : !sums) outs(%y : !rows) dimensions = [1]
  return
}

// CHECK-LABEL: func @small_ops
// CHECK-NOT: linalg.
// CHECK: fpq.launch
// CHECK-NEXT: return
func.func @small_ops(%x: memref<8x8xf32, 1>, %y: memref<8x8xf32, 1>) {
  linalg.transpose ins(%x : memref<8x8xf32, 1>) outs(%y : memref<8x8xf32, 1>) permutation = [1, 0]
  linalg.abs ins(%y : memref<8x8xf32, 1>) outs(%x : memref<8x8xf32, 1>)
  return
}

// One row's block would read the sums of the others.
// CHECK-LABEL: func @negative_across_rows
// CHECK: linalg.reduce
// CHECK-NEXT: linalg.broadcast
func.func @negative_across_rows(%x: !rows, %n: index) {
  %sums = memref.alloc(%n) : !sums
  %y = memref.alloc(%n, %n) : memref<?x?xf32, 1>
  linalg.reduce { arith.addf } ins(%x : !rows) outs(%sums : !sums) dimensions = [1]
  linalg.broadcast ins(%sums : !sums) outs(%y : memref<?x?xf32, 1>) dimensions = [0]
  return
}
