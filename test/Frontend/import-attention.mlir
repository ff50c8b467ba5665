// RUN: fpq-opt %s --split-input-file --verify-diagnostics --fpq-import-attention | FileCheck %s

!x = tensor<2x9x16xf16>
// CHECK-LABEL: func @torch
// CHECK-NOT: tm_tensor
// CHECK: math.exp
// CHECK: arith.truncf
func.func @torch(%q: !x, %k: !x, %v: !x) -> !x {
  %y = "tm_tensor.attention"(%q, %k, %v, %q) <{operandSegmentSizes = array<i32: 3, 1>}> : (!x, !x, !x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: func @negative_other_op
// CHECK: "tm_tensor.sort"
func.func @negative_other_op(%x: !x) -> !x {
  %y = "tm_tensor.sort"(%x) : (!x) -> !x
  return %y : !x
}

// -----
!x = tensor<2x9x16xf32>
func.func @sizes_disagree(%q: !x, %k: tensor<2x9x8xf32>) -> !x {
  // expected-error @below {{cannot read this 'tm_tensor.attention'}}
  %y = "tm_tensor.attention"(%q, %k, %q, %q) : (!x, tensor<2x9x8xf32>, !x, !x) -> !x
  return %y : !x
}
