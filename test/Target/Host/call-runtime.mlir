// RUN: fpq-opt %s --fpq-call-runtime | FileCheck %s

// CHECK-LABEL: func @launch
// CHECK: %[[OPERANDS:.*]] = llvm.alloca
// CHECK: %[[TILE:.*]] = llvm.mlir.addressof @kernel_tile
// CHECK: llvm.call @fpqParallelFor(%[[TILE]], %[[OPERANDS]],
func.func @launch(%tiles: index, %out: memref<8xf32>) {
  fpq.launch @kernel tiles(%tiles) scratch(0) outs(%out : memref<8xf32>)
  return
}

// CHECK-LABEL: func @assertion
// CHECK: cf.cond_br %arg0, ^{{.*}}, ^[[FAILED:.*]]
// CHECK: ^[[FAILED]]:
// CHECK: llvm.call @fpqFail(
// CHECK-NEXT: llvm.unreachable
func.func @assertion(%holds: i1) {
  cf.assert %holds, "it must hold"
  return
}

// The kernel stays as it is, and a new function calls it for each tile.
// CHECK-LABEL: func private @kernel
// CHECK-NEXT: return
// CHECK: llvm.func internal @kernel_tile(
// CHECK: func.call @kernel(
func.func private @kernel(%out: !llvm.ptr, %tile: index, %scratch: !llvm.ptr) attributes {fpq.kernel} {
  return
}
