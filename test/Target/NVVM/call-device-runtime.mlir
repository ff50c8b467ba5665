// RUN: fpq-opt %s --fpq-set-chip=chip=sm_89 --fpq-outline-device-kernels --fpq-call-device-runtime | FileCheck %s

// CHECK-LABEL: func @launch
// CHECK: llvm.call @fpqGpuAlloc
// CHECK: llvm.call @fpqGpuLaunch
// CHECK: llvm.call @fpqGpuFree
func.func @launch(%x: memref<512xf32, 1>) {
  %y = memref.alloc() : memref<512xf32, 1>
  linalg.abs ins(%x : memref<512xf32, 1>) outs(%y : memref<512xf32, 1>)
  memref.dealloc %y : memref<512xf32, 1>
  return
}

// CHECK-LABEL: func @load
// CHECK: llvm.call @fpqGpuDownload
func.func @load(%buffer: memref<f32, 1>) -> f32 {
  %value = memref.load %buffer[] : memref<f32, 1>
  return %value : f32
}

// CHECK-LABEL: func @multiprocessors
// CHECK: llvm.call @fpqGpuCountMultiprocessors
func.func @multiprocessors() -> index {
  %count = fpq.multiprocessors usual 128
  return %count : index
}

// CHECK-LABEL: func @negative_scalars
// CHECK-NEXT: arith.addf
func.func @negative_scalars(%x: f32) -> f32 {
  %y = arith.addf %x, %x : f32
  return %y : f32
}

// CHECK: gpu.module @{{.*}} [#nvvm.target<{{.*}}chip = "sm_89"
// CHECK: math.absf
