// What released versions wrote must keep opening. This file's IR is what
// Inputs/version1.mlirbc was written from; never regenerate that file.

// RUN: fpq-opt %s -o %t.text
// RUN: fpq-opt %S/Inputs/version1.mlirbc -o %t.stored
// RUN: diff %t.text %t.stored

!book = !fpq.tensor<?x?xf16, <!fpq.codebook<[-1.0, 0.25, 1.0]>, block = [2, *], scale = bf16>>

func.func @version1(%x: tensor<?x2xf32>, %c: tensor<?x1xf32>, %b: !book, %i: index)
    -> (tensor<?x1xf32>, tensor<?x?xf32>, index, !fpq.tensor<?x2xf32, mxfp8_e5m2>) {
  %w = fpq.constant [dense_resource<data> : tensor<1x8xi8>, dense<56> : tensor<1x1xi8>, dense<0.5> : tensor<f32>]
      : !fpq.tensor<1x2xf32, nvfp4>
  %a = fpq.quantize %x {scale_rule = "rceil"} : tensor<?x2xf32> -> !fpq.tensor<?x2xf32, mxfp8_e5m2>
  %y = fpq.matmul ins(%a, %w : !fpq.tensor<?x2xf32, mxfp8_e5m2>, !fpq.tensor<1x2xf32, nvfp4>)
                  outs(%c : tensor<?x1xf32>) -> tensor<?x1xf32>
  %d = fpq.dequantize %b : !book -> tensor<?x?xf32>
  %n = fpq.dim %b, %i : !book
  %parts:2 = fpq.disassemble %a : !fpq.tensor<?x2xf32, mxfp8_e5m2> -> tensor<?x32xi8>, tensor<?x1xi8>
  %r = fpq.assemble %parts#0, %parts#1 : tensor<?x32xi8>, tensor<?x1xi8> -> !fpq.tensor<?x2xf32, mxfp8_e5m2>
  return %y, %d, %n, %r : tensor<?x1xf32>, tensor<?x?xf32>, index, !fpq.tensor<?x2xf32, mxfp8_e5m2>
}

!experts = !fpq.tensor<2x8x32xf32, <f4E2M1FN, block = [16], scale = f8E4M3FN, divisor = f32 per_matrix>>
!one = !fpq.tensor<1x?x32xf32, <f4E2M1FN, block = [16], scale = f8E4M3FN, divisor = f32 per_matrix>>
!unsigned = !fpq.tensor<4x32xf32, <ui4, block = [32], scale = f16, zero_point = i8>>
!af4 = !fpq.tensor<4x32xf32, <!fpq.af4, block = [16], scale = f32>>
func.func @more(%x: tensor<4x32xf32>, %s: tensor<f16>, %o: i64, %e: !experts, %n: tensor<2xi32>,
                %c: tensor<4x8xf32>, %t: !fpq.tensor<9x64xf32, nf4_dq>, %a: !af4, %i: index) {
  %h = fpq.hadamard %x size 2 signs [1, -1] : tensor<4x32xf32>
  %q = fpq.quantize %h scale(%s : tensor<f16>) offset(%o) {rounding = "stochastic", seed = 7} : tensor<4x32xf32> -> !unsigned
  %y = fpq.grouped_matmul ins(%q, %e, %n : !unsigned, !experts, tensor<2xi32>) outs(%c : tensor<4x8xf32>) -> tensor<4x8xf32>
  %g = fpq.gather %t[%n] : !fpq.tensor<9x64xf32, nf4_dq>, tensor<2xi32> -> tensor<2x64xbf16>
  %p = fpq.slice %e[%i, 0, 0] [1, %i, 32] : !experts -> !one
  %r = fpq.reshape %a(%i) : !af4 -> !fpq.tensor<?x16xf32, <!fpq.af4, block = [16], scale = f32>>
  return
}

{-# dialect_resources: { builtin: { data: "0x010000002700000000000000" } } #-}
