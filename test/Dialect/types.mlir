// RUN: fpq-opt %s | fpq-opt | FileCheck %s
// RUN: fpq-opt %s --emit-bytecode | fpq-opt | FileCheck %s

// CHECK-LABEL: @elements
// CHECK-SAME: (f4E2M1FN, f6E2M3FN, f6E3M2FN, f8E4M3FN, f8E5M2, f8E8M0FNU, !fpq.nf4, !fpq.af4)
func.func private @elements(!fpq.e2m1, !fpq.e2m3, !fpq.e3m2, !fpq.e4m3, !fpq.e5m2, !fpq.e8m0, !fpq.nf4, !fpq.af4)

// CHECK-LABEL: @codebook
// CHECK-SAME: (!fpq.codebook<[-1.0, 0.1, -0.0, 1.0e-30, 3.0e+20]>)
func.func private @codebook(!fpq.codebook<[-1.0, 0.1, -0.0, 1.0e-30, 3.0e20]>)

// CHECK-LABEL: @name_in_any_case
// CHECK-SAME: (!fpq.tensor<4096x4096xf32, mxfp4>, !fpq.tensor<?x?x0xf16, mxfp8_e5m2>)
func.func private @name_in_any_case(!fpq.tensor<4096x4096xf32, MXFP4>, !fpq.tensor<?x?x0xf16, MxFp8_E5M2>)

// CHECK-LABEL: @spelled_out_prints_as_name
// CHECK-SAME: !fpq.tensor<?x4096xbf16, nvfp4>
// CHECK-SAME: !fpq.tensor<8x64xf32, nf4>
// CHECK-SAME: !fpq.tensor<8x64xf32, mxfp4>
// CHECK-SAME: !fpq.tensor<8x64xf32, fp8_tensor>
// CHECK-SAME: !fpq.tensor<8xf32, e4m3>
func.func private @spelled_out_prints_as_name(
    !fpq.tensor<?x4096xbf16, <f4E2M1FN, block = [16], scale = f8E4M3FN, global = f32>>,
    !fpq.tensor<8x64xf32, <!fpq.nf4, scale = f32, block = [64]>>,
    !fpq.tensor<8x64xf32, <!fpq.e2m1, block = [1, 32], scale = !fpq.e8m0>>,
    !fpq.tensor<8x64xf32, <f8E4M3FN, block = [*, *], scale = f32>>,
    !fpq.tensor<8xf32, <f8E4M3FN>>)

// CHECK-LABEL: @spelled_out
// CHECK-SAME: !fpq.tensor<8x64xf32, <f6E3M2FN, block = [16], scale = bf16>>
// CHECK-SAME: !fpq.tensor<8x64xf32, <!fpq.codebook<[-1.0, 1.0]>, block = [2, *], scale = f16, global = f32>>
func.func private @spelled_out(
    !fpq.tensor<8x64xf32, <f6E3M2FN, block = [16], scale = bf16>>,
    !fpq.tensor<8x64xf32, <!fpq.codebook<[-1.0, 1.0]>, block = [2, *], scale = f16, global = f32>>)

// CHECK-LABEL: @packed
// CHECK-SAME: !fpq.tensor<8x64xf32, mxfp4, packed<columns = 32, word = 32, step = 16>>
func.func private @packed(!fpq.tensor<8x64xf32, mxfp4, packed<columns = 32, word = 32, step = 16>>)

// CHECK-LABEL: @offsets_and_super_blocks
// CHECK-SAME: !fpq.tensor<8x64xf32, q4_k>
// CHECK-SAME: !fpq.tensor<8x64xf32, <ui5, block = [32], scale = f16, offset = f16>>
// CHECK-SAME: !fpq.tensor<8x64xf32, <!fpq.iq4_nl, block = [32], scale = i6, super_block = 256>>
// CHECK-SAME: !fpq.tensor<8x64xf32, q6_k, packed<planes, columns = 16, word = 32, step = 16>>
func.func private @offsets_and_super_blocks(
    !fpq.tensor<8x64xf32, <ui4, block = [32], scale = ui6, offset = ui6, super_block = 256>>,
    !fpq.tensor<8x64xf32, <ui5, block = [32], scale = f16, offset = f16>>,
    !fpq.tensor<8x64xf32, <!fpq.iq4_nl, block = [32], scale = i6, super_block = 256>>,
    !fpq.tensor<8x64xf32, q6_k, packed<planes, columns = 16, word = 32, step = 16>>)
