// RUN: fpq-opt %s --split-input-file --fpq-expand-device-math --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @polynomial
// CHECK-NOT: math.tanh
// CHECK: math.fma
// CHECK-NOT: math.tanh
func.func @polynomial(%x: f32) -> f32 {
  %y = math.tanh %x : f32
  return %y : f32
}

// CHECK-LABEL: func @negative_instruction
// CHECK-NEXT: math.sqrt
func.func @negative_instruction(%x: f64) -> f64 {
  %y = math.sqrt %x : f64
  return %y : f64
}

// -----
func.func @no_polynomial(%x: f64) -> f64 {
  // expected-error @below {{'math.exp' of the math dialect, on 'f64', has no lowering without a math library}}
  %y = math.exp %x : f64
  return %y : f64
}
