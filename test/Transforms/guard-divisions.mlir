// RUN: fpq-opt %s --fpq-guard-divisions | FileCheck %s

// CHECK-LABEL: func @quotient
// CHECK: cf.assert %{{.*}}, "'arith.divsi' divides by zero"
// CHECK: cf.assert %{{.*}}, "'arith.divsi' overflows
// CHECK: arith.divsi
func.func @quotient(%a: i32, %b: i32) -> i32 {
  %0 = arith.divsi %a, %b : i32
  return %0 : i32
}

// CHECK-LABEL: func @remainder
// CHECK: cf.assert %{{.*}}, "'arith.remsi' divides by zero"
// CHECK: %[[DIVISOR:.*]] = arith.select
// CHECK: arith.remsi %{{.*}}, %[[DIVISOR]]
func.func @remainder(%a: i32, %b: i32) -> i32 {
  %0 = arith.remsi %a, %b : i32
  return %0 : i32
}

// CHECK-LABEL: func @negative_constant
// CHECK-NOT: cf.assert
func.func @negative_constant(%a: i32) -> i32 {
  %b = arith.constant -2 : i32
  %0 = arith.floordivsi %a, %b : i32
  return %0 : i32
}
