// RUN: fpq-opt %s --split-input-file --fpq-expose-weights | FileCheck %s

// Each call gets a copy of the callee, with its weight in it.
// CHECK-NOT: @layer(
// CHECK-DAG: func.func private @layer_{{[0-9]}}(%arg0: tensor<2x4xf32>) ->
// CHECK-DAG: arith.constant dense<1.0
// CHECK-DAG: arith.constant dense<2.0
// CHECK-LABEL: @calls
// CHECK-NEXT: call @layer_{{[0-9]}}(%arg0)
// CHECK-NEXT: call @layer_{{[0-9]}}(%0)
!x = tensor<2x4xf32>
!w = tensor<4x4xf32>
func.func private @layer(%x: !x, %w: !w) -> !x {
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  return %y : !x
}
func.func @calls(%x: !x) -> !x {
  %a = arith.constant dense<1.0> : !w
  %b = arith.constant dense<2.0> : !w
  %0 = call @layer(%x, %a) : (!x, !w) -> !x
  %1 = call @layer(%0, %b) : (!x, !w) -> !x
  return %1 : !x
}

// -----
// A constant that is only added is still passed.
// CHECK-LABEL: @bias
// CHECK: call @add(%arg0, %cst)
!x = tensor<2x4xf32>
func.func private @add(%x: !x, %b: !x) -> !x {
  %y = arith.addf %x, %b : !x
  return %y : !x
}
func.func @bias(%x: !x) -> !x {
  %b = arith.constant dense<1.0> : !x
  %y = call @add(%x, %b) : (!x, !x) -> !x
  return %y : !x
}

// -----
// CHECK-LABEL: @zero_points
// CHECK-COUNT-2: arith.subi
// CHECK: linalg.generic {{.*}}"reduction"]} ins(%{{.*}} : tensor<2x4xi32>, tensor<4x3xi32>)
func.func @zero_points(%x: tensor<2x4xi8>, %w: tensor<4x3xi8>, %z: i32, %c: tensor<2x3xi32>) -> tensor<2x3xi32> {
  %y = linalg.quantized_matmul ins(%x, %w, %z, %z : tensor<2x4xi8>, tensor<4x3xi8>, i32, i32)
      outs(%c : tensor<2x3xi32>) -> tensor<2x3xi32>
  return %y : tensor<2x3xi32>
}

// -----
// CHECK-LABEL: @casts
// CHECK-NOT: quant.
// CHECK: arith.sitofp %arg0
!q = tensor<4x!quant.uniform<i8:f32, 0.5>>
func.func @casts(%codes: tensor<4xi8>) -> tensor<4xf32> {
  %q = quant.scast %codes : tensor<4xi8> to !q
  %y = quant.dcast %q : !q to tensor<4xf32>
  return %y : tensor<4xf32>
}
