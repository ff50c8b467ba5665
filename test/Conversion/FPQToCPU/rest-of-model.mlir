// RUN: fpq-opt %s --fpq-lower-to-cpu | FileCheck %s --implicit-check-not=llvm.intr.exp --implicit-check-not=@malloc

// Two chains of three ops become two launches of one vector kernel, and the
// buffer between them is freed.
// CHECK-LABEL: llvm.func @main
// CHECK: llvm.call @fpqAlloc
// CHECK-COUNT-2: llvm.call @fpqParallelFor
// CHECK-NOT: llvm.call @fpqParallelFor
// CHECK: llvm.call @fpqFree
// CHECK: llvm.func internal @fpq_linalg(
// CHECK: llvm.fdiv %{{.*}} : vector<{{[0-9]+}}xf32>
// CHECK-NOT: llvm.func internal @fpq_linalg_{{[0-9]+}}(
!t = tensor<64x256xf32>
func.func @main(%x: !t) -> tensor<64x256xf32> {
  %0 = arith.negf %x : !t
  %1 = math.exp %0 : !t
  %2 = arith.divf %x, %1 : !t
  %e = tensor.empty() : !t
  %fenced = bufferization.materialize_in_destination %2 in %e : (!t, !t) -> !t
  %3 = arith.negf %fenced : !t
  %4 = math.exp %3 : !t
  %5 = arith.divf %fenced, %4 : !t
  return %5 : !t
}
