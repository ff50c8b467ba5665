// RUN: fpq-opt %s --allow-unregistered-dialect --fpq-quantize=weights=mxfp4 2>%t | FileCheck %s
// RUN: FileCheck %s --check-prefix=REMARK < %t

// REMARK: main#0 8x32 only.weight: quantized
// REMARK: main#1 8x32 shared: quantized
// REMARK: main#2 8x32: left in float, since neither operand is a constant
// REMARK: f#0 8x32 upstream: quantized

// A global goes once nothing loads it. All else stays.
// CHECK-NOT: only.weight"
// CHECK: sym_name = "shared"
// CHECK: sym_name = "variable"
// CHECK-NOT: ml_program.global
// CHECK: "util.func"
// CHECK-COUNT-2: fpq.matmul
// CHECK: linalg.matmul
// CHECK: "util.return"
"util.global"() <{initial_value = dense<1.0> : tensor<32x8xf32>, sym_name = "only.weight", sym_visibility = "private"}> : () -> ()
"util.global"() <{initial_value = dense<2.0> : tensor<32x8xf32>, sym_name = "shared", sym_visibility = "private"}> : () -> ()
"util.global"() <{initial_value = dense<3.0> : tensor<32x8xf32>, is_mutable, sym_name = "variable", sym_visibility = "private"}> : () -> ()
ml_program.global private @upstream(dense<4.0> : tensor<32x8xf32>) : tensor<32x8xf32>

"util.func"() <{sym_name = "main"}> ({
^bb0(%x: tensor<2x32xf32>, %c: tensor<2x8xf32>):
  %u = "util.global.load"() <{global = @only.weight}> : () -> tensor<32x8xf32>
  %v = "util.global.load"() <{global = @shared}> : () -> tensor<32x8xf32>
  %w = "util.global.load"() <{global = @variable}> : () -> tensor<32x8xf32>
  %0 = linalg.matmul ins(%x, %u : tensor<2x32xf32>, tensor<32x8xf32>) outs(%c : tensor<2x8xf32>) -> tensor<2x8xf32>
  %1 = linalg.matmul ins(%x, %v : tensor<2x32xf32>, tensor<32x8xf32>) outs(%0 : tensor<2x8xf32>) -> tensor<2x8xf32>
  %2 = linalg.matmul ins(%x, %w : tensor<2x32xf32>, tensor<32x8xf32>) outs(%1 : tensor<2x8xf32>) -> tensor<2x8xf32>
  "util.return"(%2, %v) : (tensor<2x8xf32>, tensor<32x8xf32>) -> ()
}) : () -> ()

func.func @f(%x: tensor<2x32xf32>, %c: tensor<2x8xf32>) -> tensor<2x8xf32> {
  %w = ml_program.global_load @upstream : tensor<32x8xf32>
  %0 = linalg.matmul ins(%x, %w : tensor<2x32xf32>, tensor<32x8xf32>) outs(%c : tensor<2x8xf32>) -> tensor<2x8xf32>
  return %0 : tensor<2x8xf32>
}
