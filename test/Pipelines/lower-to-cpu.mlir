// RUN: fpq-opt %s --split-input-file --fpq-lower-to-cpu | FileCheck %s --implicit-check-not=llvm.intr.exp --implicit-check-not=@malloc

// Two chains of three ops become two launches of one vector kernel.
// CHECK-LABEL: llvm.func @fused
// CHECK-COUNT-2: llvm.call @fpqParallelFor
// CHECK-NOT: llvm.call @fpqParallelFor
// CHECK: llvm.func internal @fpq_linalg(
// CHECK: llvm.fdiv %{{.*}} : vector<{{[0-9]+}}xf32>
// CHECK-NOT: llvm.func internal @fpq_linalg_{{[0-9]+}}(
!t = tensor<64x256xf32>
func.func @fused(%x: !t, %y: !t) -> (!t, !t) {
  %0 = arith.negf %x : !t
  %1 = math.exp %0 : !t
  %2 = arith.divf %x, %1 : !t
  %3 = arith.negf %y : !t
  %4 = math.exp %3 : !t
  %5 = arith.divf %y, %4 : !t
  return %2, %5 : !t, !t
}

// -----

// CHECK-LABEL: llvm.func @temporaries_are_freed
// CHECK: llvm.call @fpqAlloc
// CHECK: llvm.call @fpqFree
!t = tensor<64x256xf32>
func.func @temporaries_are_freed(%x: !t) -> !t {
  %e = tensor.empty() : !t
  %y = linalg.softmax dimension(1) ins(%x : !t) outs(%e : !t) -> !t
  return %y : !t
}
