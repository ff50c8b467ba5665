// RUN: fpq-opt %s | fpq-opt | FileCheck %s
// RUN: fpq-opt %s --mlir-print-op-generic | fpq-opt | FileCheck %s
// RUN: fpq-opt %s --emit-bytecode | fpq-opt | FileCheck %s

// CHECK-LABEL: func private @schemes
// CHECK-SAME: a = #fpq.scheme<mxfp4>
// CHECK-SAME: b = #fpq.scheme<nvfp4>
// CHECK-SAME: c = #fpq.scheme<ui4, block = [128], scale = f16, zero_point = i8>
// CHECK-SAME: d = #fpq.scheme<f4E2M1FN, block = [16], scale = f8E4M3FN, divisor = f32 per_matrix>
// CHECK-SAME: e = #fpq.scheme<!fpq.nf4, block = [32], scale = f32, nested = 64>
// CHECK-SAME: f = #fpq.scheme<bf16>
func.func private @schemes() attributes {
  a = #fpq.scheme<MXFP4>,
  b = #fpq.scheme<!fpq.e2m1, global = f32, scale = f8E4M3FN, block = [1, 16]>,
  c = #fpq.scheme<ui4, block = [128], scale = f16, zero_point = i8>,
  d = #fpq.scheme<f4E2M1FN, block = [16], scale = f8E4M3FN, divisor = f32 per_matrix>,
  e = #fpq.scheme<!fpq.nf4, nested = 64, block = [32], scale = f32>,
  f = #fpq.scheme<bf16>}

// CHECK-LABEL: func private @scheme_in_a_type
// CHECK-SAME: !fpq.tensor<8x64xf32, int4>, !fpq.tensor<8x64xf32, nf4>
#mine = #fpq.scheme<i4, block = [32], scale = f16>
func.func private @scheme_in_a_type(!fpq.tensor<8x64xf32, #mine>, !fpq.tensor<8x64xf32, #fpq.scheme<nf4>>)

// The strings that version 1 stored become the enums, wherever they stand.
// CHECK-LABEL: func @enums
// CHECK-COUNT-4: {rounding = #fpq.rounding<stochastic>, scale_rule = #fpq.scale_rule<rceil>}
!q = !fpq.tensor<64xf32, mxfp4>
func.func @enums(%x: tensor<64xf32>) {
  %0 = fpq.quantize %x {rounding = #fpq.rounding<stochastic>, scale_rule = #fpq.scale_rule<rceil>} : tensor<64xf32> -> !q
  %1 = fpq.quantize %x {rounding = "stochastic", scale_rule = "rceil"} : tensor<64xf32> -> !q
  %2 = "fpq.quantize"(%x) <{operandSegmentSizes = array<i32: 1, 0, 0>, rounding = "stochastic", scale_rule = "rceil"}> : (tensor<64xf32>) -> !q
  %3 = "fpq.quantize"(%x) {operandSegmentSizes = array<i32: 1, 0, 0>, rounding = "stochastic", scale_rule = "rceil"} : (tensor<64xf32>) -> !q
  return
}
