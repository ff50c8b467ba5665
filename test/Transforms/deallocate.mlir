// RUN: fpq-opt %s --fpq-deallocate | FileCheck %s

// CHECK-LABEL: func @temporary
// CHECK: %[[BUFFER:.*]] = memref.alloc
// CHECK: memref.load
// CHECK: %[[BASE:.*]], %{{.*}} = memref.extract_strided_metadata %[[BUFFER]]
// CHECK: bufferization.dealloc (%[[BASE]] :
func.func @temporary() -> f32 {
  %buffer = memref.alloc() : memref<f32>
  %value = memref.load %buffer[] : memref<f32>
  return %value : f32
}

// CHECK-LABEL: func private @negative_kernel
// CHECK-NEXT: llvm.call_intrinsic
// CHECK-NEXT: return
func.func private @negative_kernel(%buffer: memref<f32>) attributes {fpq.kernel} {
  llvm.call_intrinsic "llvm.x86.sse2.pause"() : () -> ()
  return
}
