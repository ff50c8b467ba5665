// RUN: fpq-opt %s --fpq-sink-transposes --canonicalize | FileCheck %s

!last = tensor<1x8x4xf32>
!first = tensor<1x4x8xf32>

// The pad and the pool run with the channels last, and the transposes cancel.
// CHECK-LABEL: @between_convolutions
// CHECK-NOT: linalg.transpose
// CHECK: tensor.pad %{{.*}} low[0, 1, 0] high[0, 0, 0]
// CHECK-NOT: linalg.transpose
// CHECK: linalg.generic {{.*}} ins(%{{.*}} : tensor<1x9x4xf32>, tensor<2xf32>) outs(%{{.*}} : tensor<1x8x4xf32>)
// CHECK-NOT: linalg.transpose
// CHECK: return
func.func @between_convolutions(%x: !last, %w: tensor<4x4xf32>) -> !last {
  %zero = arith.constant 0.0 : f32
  %y = fpq.matmul ins(%x, %w : !last, tensor<4x4xf32>) outs(%x : !last) -> !last
  %e = tensor.empty() : !first
  %t = linalg.transpose ins(%y : !last) outs(%e : !first) permutation = [0, 2, 1]
  %p = tensor.pad %t low[0, 0, 1] high[0, 0, 0] {
  ^bb0(%n: index, %c: index, %i: index):
    tensor.yield %zero : f32
  } : !first to tensor<1x4x9xf32>
  %window = tensor.empty() : tensor<2xf32>
  %init = linalg.fill ins(%zero : f32) outs(%e : !first) -> !first
  %m = linalg.pooling_ncw_max ins(%p, %window : tensor<1x4x9xf32>, tensor<2xf32>) outs(%init : !first) -> !first
  %f = tensor.empty() : !last
  %r = linalg.transpose ins(%m : !first) outs(%f : !last) permutation = [0, 2, 1]
  return %r : !last
}

// CHECK-LABEL: @no_product
// CHECK: linalg.transpose ins(%arg0
// CHECK: linalg.exp
func.func @no_product(%x: !last) -> !first {
  %e = tensor.empty() : !first
  %t = linalg.transpose ins(%x : !last) outs(%e : !first) permutation = [0, 2, 1]
  %y = linalg.exp ins(%t : !first) outs(%e : !first) -> !first
  return %y : !first
}
