// RUN: fpq-opt %s --allow-unregistered-dialect --fpq-lower-to-cpu="kernels-only=true cpu=haswell triple=x86_64-linux-gnu" \
// RUN:   | mlir-opt --allow-unregistered-dialect | FileCheck %s

// Other ops stay, even those that would fold or fuse.
// CHECK-LABEL: func.func @main
// CHECK: %[[X:.*]] = "host.op"(%arg0)
// CHECK: bufferization.to_buffer %[[X]] read_only
// CHECK: scf.parallel (%[[TILE:.*]]) =
// CHECK: func.call @fpq_matmul_tile({{.*}}, %[[TILE]], %{{.*}}) : ({{.*}}, index, memref<{{[0-9]+}}xi8>) -> ()
// CHECK: %[[Y:.*]] = bufferization.to_tensor
// CHECK: math.tanh %[[Y]] : tensor<2x8xf32>
// CHECK: arith.negf
// CHECK: arith.negf
// CHECK: linalg.matmul
// CHECK: llvm.func internal @fpq_matmul(
func.func @main(%x: tensor<2x64xf32>, %c: tensor<2x8xf32>, %v: tensor<8x8xf32>) -> tensor<2x8xf32> {
  %w = fpq.constant [dense<1> : tensor<8x32xi8>, dense<127> : tensor<8x2xi8>] : !fpq.tensor<8x64xf32, mxfp4>
  %a = "host.op"(%x) : (tensor<2x64xf32>) -> tensor<2x64xf32>
  %y = fpq.matmul ins(%a, %w : tensor<2x64xf32>, !fpq.tensor<8x64xf32, mxfp4>)
                  outs(%c : tensor<2x8xf32>) -> tensor<2x8xf32>
  %0 = math.tanh %y : tensor<2x8xf32>
  %1 = arith.negf %0 : tensor<2x8xf32>
  %2 = arith.negf %1 : tensor<2x8xf32>
  %3 = linalg.matmul ins(%2, %v : tensor<2x8xf32>, tensor<8x8xf32>) outs(%c : tensor<2x8xf32>) -> tensor<2x8xf32>
  return %3 : tensor<2x8xf32>
}
