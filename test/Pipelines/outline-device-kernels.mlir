// RUN: fpq-opt %s --fpq-set-chip=chip=sm_89 --fpq-outline-device-kernels | FileCheck %s

// CHECK-LABEL: func @elementwise
// CHECK: fpq.launch @{{.*}} ins(%arg0 : {{.*}} outs(%arg1 :
// CHECK-NEXT: return
func.func @elementwise(%a: memref<512xf32, 1>, %b: memref<512xf32, 1>) {
  linalg.exp ins(%a : memref<512xf32, 1>) outs(%b : memref<512xf32, 1>)
  return
}

// CHECK-LABEL: func @negative_tensors
// CHECK-NEXT: linalg.exp
func.func @negative_tensors(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = linalg.exp ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// Each thread computes one element.
// CHECK: attributes {fpq.kernel, nvvm.
// CHECK: nvvm.read.ptx.sreg.tid.x
// CHECK: math.exp %{{.*}} : f32
