// RUN: split-file %s %t
// RUN: fpq-opt %t/weights.mlir --fpq-lower-to-nvvm=chip=sm_89 2>&1 | FileCheck %s --check-prefixes=ANY,ADA --implicit-check-not=remark
// RUN: fpq-opt %t/weights.mlir --fpq-lower-to-nvvm=chip=sm_90 2>&1 | FileCheck %s --check-prefixes=ANY,HOPPER --implicit-check-not=remark
// RUN: fpq-opt %t/weights.mlir --fpq-lower-to-nvvm=chip=sm_130 | FileCheck %s --check-prefixes=ANY,ADA
// RUN: fpq-opt %t/weights.mlir --fpq-lower-to-nvvm=chip=sm_75 2>&1 | FileCheck %s --check-prefix=TURING --implicit-check-not=mma.sync

// The weight is packed and uploaded once, and the activation joins the matmul.
// ANY-LABEL: llvm.func @main
// ANY: llvm.call @fpqGpuGetConstant
// ANY: llvm.call @fpqGpuLaunch
// ANY-NOT: llvm.call @fpqGpuLaunch
// ANY: llvm.return
// ADA: gpu.module @fpq_kernels [#nvvm.target<O = 3, chip = "sm_89"
// ADA: nvvm.cp.async.shared.global
// ADA: nvvm.mma.sync {{.*}}#nvvm.mma_type<bf16>
// HOPPER: gpu.module @fpq_kernels [#nvvm.target<O = 3, chip = "sm_90a"
// HOPPER-DAG: nvvm.cp.async.bulk.tensor
// HOPPER-DAG: wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16
// TURING: weights.mlir:3:8: remark: slow path: the matmul takes the plain kernel, since fpq has no tensor-core kernel for sm_75

// RUN: fpq-compile %t/native.mlir --target=sm_100a --emit=ptx 2>&1 | FileCheck %s --check-prefixes=NATIVE,SM100
// RUN: fpq-compile %t/native.mlir --target=sm_120a --emit=ptx 2>&1 | FileCheck %s --check-prefixes=NATIVE,SM120
// RUN: fpq-compile %t/native.mlir --target=sm_103 --emit=ptx 2>&1 | FileCheck %s --check-prefixes=NATIVE,SM100
// RUN: fpq-compile %t/native.mlir --target=sm_121 --emit=ptx 2>&1 | FileCheck %s --check-prefixes=NATIVE,SM120

// NATIVE-NOT: remark
// NATIVE: .entry fpq_matmul
// SM100: tcgen05.mma.cta_group::1.kind::mxf4nvf4.block_scale.block16
// SM120: mma.sync.aligned.m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::4X
// NATIVE: .entry fpq_rows
// NATIVE: cvt.rn.satfinite.e2m1x2.f32

// RUN: fpq-opt %t/mixed.mlir --fpq-lower-to-nvvm=chip=sm_100a 2>&1 | FileCheck %s --check-prefix=MIXED --implicit-check-not=block_scale
// MIXED: remark: slow path: both operands are decoded to bf16, since no faster kernel for sm_100a multiplies mxfp8_e4m3 by nvfp4

// RUN: not fpq-opt %t/weights.mlir --fpq-lower-to-nvvm=chip=gfx90a 2>&1 | FileCheck %s --check-prefix=CHIP
// RUN: not fpq-opt %t/math.mlir --fpq-lower-to-nvvm 2>&1 | FileCheck %s --check-prefix=MATH
// RUN: not fpq-compile %t/weights.mlir --emit=ptx 2>&1 | FileCheck %s --check-prefix=PTX
// CHIP: error: unknown chip 'gfx90a'; the known ones are sm_75,
// MATH: math.mlir:2:8: error: 'math.exp' of the math dialect, on 'f64', has no lowering without a math library
// PTX: error: PTX and cubins need a GPU as the target

//--- weights.mlir
func.func @main(%x: tensor<128x256xbf16>, %c: tensor<128x64xf32>) -> tensor<128x64xf32> {
  %w = fpq.constant [dense<1> : tensor<64x128xi8>, dense<127> : tensor<64x8xi8>] : !fpq.tensor<64x256xbf16, mxfp4>
  %y = fpq.matmul ins(%x, %w : tensor<128x256xbf16>, !fpq.tensor<64x256xbf16, mxfp4>)
                  outs(%c : tensor<128x64xf32>) -> tensor<128x64xf32>
  %z = math.tanh %y : tensor<128x64xf32>
  return %z : tensor<128x64xf32>
}

//--- native.mlir
func.func @main(%x: tensor<8x256xbf16>, %c: tensor<8x64xf32>) -> tensor<8x64xf32> {
  %w = fpq.constant [dense<1> : tensor<64x128xi8>, dense<56> : tensor<64x16xi8>, dense<2.0> : tensor<f32>] : !fpq.tensor<64x256xbf16, nvfp4>
  %r = fpq.hadamard %x size 16 : tensor<8x256xbf16>
  %a = fpq.quantize %r : tensor<8x256xbf16> -> !fpq.tensor<8x256xbf16, nvfp4>
  %y = fpq.matmul ins(%a, %w : !fpq.tensor<8x256xbf16, nvfp4>, !fpq.tensor<64x256xbf16, nvfp4>)
                  outs(%c : tensor<8x64xf32>) -> tensor<8x64xf32>
  return %y : tensor<8x64xf32>
}

//--- mixed.mlir
func.func @main(%a: !fpq.tensor<8x64xf32, mxfp8_e4m3>, %w: !fpq.tensor<8x64xf32, nvfp4>, %c: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %y = fpq.matmul ins(%a, %w : !fpq.tensor<8x64xf32, mxfp8_e4m3>, !fpq.tensor<8x64xf32, nvfp4>)
                  outs(%c : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

//--- math.mlir
func.func @main(%x: tensor<4xf64>) -> tensor<4xf64> {
  %y = math.exp %x : tensor<4xf64>
  return %y : tensor<4xf64>
}
