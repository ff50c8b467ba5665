// RUN: fpq-opt %s --fpq-lower-device-assertions | FileCheck %s

// CHECK-LABEL: gpu.module @kernels
// CHECK-NOT: cf.assert
// CHECK: llvm.call @__assertfail
// CHECK: math.exp
gpu.module @kernels {
  func.func @kernel(%holds: i1, %x: f32) -> f32 {
    cf.assert %holds, "it must hold"
    %y = math.exp %x : f32
    return %y : f32
  }
}

// CHECK-LABEL: func @negative_host
// CHECK-NEXT: cf.assert
func.func @negative_host(%holds: i1) {
  cf.assert %holds, "it must hold"
  return
}
