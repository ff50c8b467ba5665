// RUN: fpq-opt %s --split-input-file --verify-diagnostics --fpq-set-processor="triple=x86_64-linux-gnu cpu=znver4" \
// RUN:   --fpq-pack-weights --fpq-matmul-to-kernels --canonicalize | FileCheck %s

// A constant is packed at compile time, and matmuls of other N and K share a
// kernel.
// CHECK-LABEL: @shared_kernel
// CHECK-NOT: fpq.pack
// CHECK-DAG: arith.constant dense_resource<{{.*}}> : tensor<1x8x64xi32>
// CHECK-DAG: arith.constant dense_resource<{{.*}}> : tensor<1x4x64xi32>
// CHECK-NOT: fpq.pack
// CHECK: fpq.launch @[[LAYOUT:.*]] tiles
// CHECK: fpq.launch @[[MATMUL:.*]] tiles
// CHECK: fpq.launch @[[LAYOUT]] tiles
// CHECK: fpq.launch @[[MATMUL]] tiles
func.func @shared_kernel(%x: tensor<?x64xf32>, %c: tensor<?x8xf32>, %d: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %w = fpq.constant [dense<1> : tensor<8x32xi8>, dense<127> : tensor<8x2xi8>] : !fpq.tensor<8x64xf32, mxfp4>
  %v = fpq.constant [dense<2> : tensor<3x16xi8>, dense<127> : tensor<3x1xi8>] : !fpq.tensor<3x8xf32, mxfp4>
  %y = fpq.matmul ins(%x, %w : tensor<?x64xf32>, !fpq.tensor<8x64xf32, mxfp4>) outs(%c : tensor<?x8xf32>) -> tensor<?x8xf32>
  %z = fpq.matmul ins(%y, %v : tensor<?x8xf32>, !fpq.tensor<3x8xf32, mxfp4>) outs(%d : tensor<?x3xf32>) -> tensor<?x3xf32>
  return %z : tensor<?x3xf32>
}

// -----
!odd = !fpq.tensor<8x64xf32, <i4, block = [5], scale = f32>>

// CHECK-LABEL: @slow_path
// CHECK: fpq.dequantize
func.func @slow_path(%x: tensor<1x64xf32>, %w: !odd, %c: tensor<1x8xf32>) -> tensor<1x8xf32> {
  // expected-remark @below {{slow path: the weight is decoded to f32 on every call, since no kernel reads blocks of 5 such elements}}
  %y = fpq.matmul ins(%x, %w : tensor<1x64xf32>, !odd) outs(%c : tensor<1x8xf32>) -> tensor<1x8xf32>
  return %y : tensor<1x8xf32>
}

// -----
// CHECK-LABEL: @negative_linalg
// CHECK-NEXT: linalg.matmul
func.func @negative_linalg(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %y = linalg.matmul ins(%x, %x : tensor<8x8xf32>, tensor<8x8xf32>) outs(%x : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}
