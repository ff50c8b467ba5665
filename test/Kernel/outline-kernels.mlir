// RUN: fpq-opt %s --fpq-outline-kernels | FileCheck %s

// CHECK-LABEL: func @equal_ops
// CHECK: fpq.launch @[[KERNEL:.*]] tiles{{.*}} ins(%arg0 : {{.*}} outs(%arg1 :
// CHECK: fpq.launch @[[KERNEL]] tiles{{.*}} ins(%arg1 : {{.*}} outs(%arg0 :
func.func @equal_ops(%a: memref<512x512xf32>, %b: memref<512x512xf32>) {
  linalg.exp ins(%a : memref<512x512xf32>) outs(%b : memref<512x512xf32>)
  linalg.exp ins(%b : memref<512x512xf32>) outs(%a : memref<512x512xf32>)
  return
}

// CHECK-LABEL: func @negative_tensors
// CHECK-NEXT: linalg.exp
func.func @negative_tensors(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = linalg.exp ins(%x : tensor<8xf32>) outs(%x : tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// The one kernel takes a slice for each tile.
// CHECK: func private @{{.*}} attributes {fpq.kernel}
// CHECK: memref.subview
// CHECK: linalg.exp
// CHECK-NOT: fpq.kernel
