// RUN: fpq-opt %s --fpq-split-empty-tensors | FileCheck %s

!t = tensor<4xf32>
func.func private @use(!t, !t, !t, !t, !t, !t, !t, !t)

// CHECK-LABEL: func @main
// CHECK-NEXT: %[[FIRST:.*]] = tensor.empty
// CHECK-COUNT-2: call @use(%[[FIRST]],
// CHECK-NEXT: %[[SECOND:.*]] = tensor.empty
// CHECK-NEXT: call @use(%[[SECOND]],
func.func @main() {
  %e = tensor.empty() : !t
  call @use(%e, %e, %e, %e, %e, %e, %e, %e) : (!t, !t, !t, !t, !t, !t, !t, !t) -> ()
  call @use(%e, %e, %e, %e, %e, %e, %e, %e) : (!t, !t, !t, !t, !t, !t, !t, !t) -> ()
  call @use(%e, %e, %e, %e, %e, %e, %e, %e) : (!t, !t, !t, !t, !t, !t, !t, !t) -> ()
  return
}

// CHECK-LABEL: func @negative_few_uses
// CHECK-NEXT: tensor.empty
// CHECK-NOT: tensor.empty
func.func @negative_few_uses() -> (!t, !t) {
  %e = tensor.empty() : !t
  return %e, %e : !t, !t
}
