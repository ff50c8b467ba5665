// RUN: fpq-opt %s --fpq-set-chip=chip=sm_89 --fpq-outline-kernels --canonicalize --fpq-sink-scalars | FileCheck %s

// CHECK-LABEL: func @position
// CHECK-NOT: memref.load
// CHECK: fpq.launch @fpq_check
// CHECK-NOT: memref.load
// CHECK: fpq.launch {{.*}}memref<i64, 1>
// CHECK-NEXT: return
func.func @position(%position: memref<i64, 1>, %y: memref<512xi64, 1>, %limit: i64) {
  %p = memref.load %position[] : memref<i64, 1>
  %fits = arith.cmpi ult, %p, %limit : i64
  cf.assert %fits, "past the end"
  linalg.fill ins(%p : i64) outs(%y : memref<512xi64, 1>)
  return
}

// CHECK-LABEL: func @also_read_by_a_kernel
// CHECK-NOT: memref.load
// CHECK: return
func.func @also_read_by_a_kernel(%position: memref<i64, 1>, %x: memref<512xi64, 1>,
                                 %y: memref<512xi64, 1>) {
  %p = memref.load %position[] : memref<i64, 1>
  linalg.fill ins(%p : i64) outs(%x : memref<512xi64, 1>)
  linalg.broadcast ins(%position : memref<i64, 1>) outs(%y : memref<512xi64, 1>) dimensions = [0]
  return
}

// CHECK-LABEL: func @negative_size
// CHECK: memref.load
// CHECK: memref.alloc
func.func @negative_size(%size: memref<index, 1>) -> memref<?xf32, 1> {
  %n = memref.load %size[] : memref<index, 1>
  %y = memref.alloc(%n) : memref<?xf32, 1>
  return %y : memref<?xf32, 1>
}

// CHECK-LABEL: func @negative_written
// CHECK: memref.load
// CHECK: fpq.launch
func.func @negative_written(%position: memref<i64, 1>) {
  %p = memref.load %position[] : memref<i64, 1>
  linalg.fill ins(%p : i64) outs(%position : memref<i64, 1>)
  return
}
