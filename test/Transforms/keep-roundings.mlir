// RUN: fpq-opt %s --fpq-keep-roundings --canonicalize | FileCheck %s

// With `contract` on both, the two casts would cancel.
// CHECK-LABEL: func @round_and_widen
// CHECK-NEXT: %[[ROUNDED:.*]] = arith.truncf %arg0 : f32 to bf16
// CHECK-NEXT: arith.extf %[[ROUNDED]]
func.func @round_and_widen(%x: f32) -> f32 {
  %0 = arith.truncf %x fastmath<contract> : f32 to bf16
  %1 = arith.extf %0 fastmath<contract> : bf16 to f32
  return %1 : f32
}

// CHECK-LABEL: func @negative_arithmetic
// CHECK-NEXT: arith.mulf %arg0, %arg0 fastmath<contract>
func.func @negative_arithmetic(%x: f32) -> f32 {
  %0 = arith.mulf %x, %x fastmath<contract> : f32
  return %0 : f32
}
