// RUN: fpq-opt %s --fpq-launch-to-calls | FileCheck %s --implicit-check-not=fpq.launch

// CHECK-LABEL: func @launch
// CHECK: %[[OUT:.*]] = memref.alloc()
// CHECK: scf.parallel (%[[TILE:.*]]) = (%{{.*}}) to (%arg0)
// CHECK: func.call @kernel_tile(%[[OUT]], %[[TILE]],
// CHECK: bufferization.to_tensor %[[OUT]]
func.func @launch(%tiles: index) -> tensor<8xf32> {
  %out = tensor.empty() : tensor<8xf32>
  %y = fpq.launch @kernel tiles(%tiles) scratch(0) outs(%out : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: func.func @negative_no_kernel
// CHECK-NEXT: arith.addf
func.func @negative_no_kernel(%x: f32) -> f32 {
  %y = arith.addf %x, %x : f32
  return %y : f32
}

// CHECK: llvm.func internal @kernel(
func.func private @kernel(%out: !llvm.ptr, %tile: index, %scratch: !llvm.ptr) attributes {fpq.kernel} {
  return
}
