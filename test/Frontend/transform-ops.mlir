// RUN: fpq-opt %s --split-input-file --transform-interpreter --verify-diagnostics | FileCheck %s

// Only the chosen one of two matmuls by a weight changes.
// CHECK: %[[W:.*]] = fpq.constant {{.*}} : !fpq.tensor<8x64xf32, nvfp4>
// CHECK: %[[X:.*]] = fpq.quantize %arg0 {{.*}} int8>
// CHECK: fpq.matmul {made} ins(%[[X]], %[[W]]
// CHECK: linalg.matmul ins
!x = tensor<2x64xf32>
!w = tensor<64x8xf32>
!y = tensor<2x8xf32>
module attributes {transform.with_named_sequence} {
  func.func @main(%x: !x, %c: !y) -> !y {
    %w = arith.constant dense<0.75> : !w
    %0 = linalg.matmul {chosen} ins(%x, %w : !x, !w) outs(%c : !y) -> !y
    %1 = linalg.matmul ins(%x, %w : !x, !w) outs(%0 : !y) -> !y
    return %1 : !y
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %ops = transform.structured.match attributes{chosen} in %root : (!transform.any_op) -> !transform.any_op
    %made = transform.fpq.quantize %ops {weights = "nvfp4", activations = "int8", scale_rule = "mse", seed = 0, remarks = false}
        : (!transform.any_op) -> !transform.any_op
    transform.annotate %made "made" : !transform.any_op
    transform.yield
  }
}

// -----
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.consumed}) {
    // expected-error @below {{expected linalg ops in a module, but got 'builtin.module'}}
    transform.fpq.quantize %root : (!transform.any_op) -> ()
    transform.yield
  }
}
