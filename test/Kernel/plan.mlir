// RUN: fpq-opt %s --fpq-set-processor="triple=x86_64-linux-gnu cpu=haswell" --fpq-plan | FileCheck %s --check-prefixes=CHECK,AVX2
// RUN: fpq-opt %s --fpq-set-processor="triple=x86_64-linux-gnu cpu=znver4" --fpq-plan | FileCheck %s --check-prefixes=CHECK,ZEN4
// RUN: fpq-opt %s --fpq-set-processor="triple=aarch64-linux-gnu cpu=neoverse-v1" --fpq-plan | FileCheck %s --check-prefixes=CHECK,ARM
// RUN: fpq-opt %s --fpq-set-chip=chip=sm_75 --fpq-plan | FileCheck %s --check-prefixes=CHECK,SM75
// RUN: fpq-opt %s --fpq-set-chip=chip=sm_89 --fpq-plan | FileCheck %s --check-prefixes=CHECK,SM89
// RUN: fpq-opt %s --fpq-set-chip=chip=sm_90a --fpq-plan | FileCheck %s --check-prefixes=CHECK,SM90
// RUN: fpq-opt %s --fpq-set-chip=chip=sm_100a --fpq-plan | FileCheck %s --check-prefixes=CHECK,SM100
// RUN: fpq-opt %s --fpq-set-chip=chip=sm_120a --fpq-plan | FileCheck %s --check-prefixes=CHECK,SM120

// A complete plan stays as it is, also through bytecode.
// RUN: fpq-opt %s --fpq-set-chip=chip=sm_90a --fpq-plan --emit-bytecode | fpq-opt --fpq-plan | FileCheck %s --check-prefixes=CHECK,SM90

// CHECK-LABEL: func @one_row
// AVX2: #fpq.plan<engine = "f32", schedules = [#fpq.schedule<name = "streaming", tile = [4, 16, 32], max_rows = 4>]>
// ZEN4: #fpq.plan<engine = "bf16", schedules = [#fpq.schedule<name = "streaming", tile = [4, 32, 32], max_rows = 4>]>
// ARM: #fpq.plan<engine = "f32", schedules = [#fpq.schedule<name = "streaming", tile = [3, 16, 32], max_rows = 3>]>
// SM75: #fpq.plan<engine = "linalg">
// SM89: #fpq.plan<engine = "bf16", schedules = [#fpq.schedule<name = "multistage_mma", tile = [8, 128, 128], warps = [4, 2], stages = 3, max_rows = 8>]>
// SM90: #fpq.plan<engine = "bf16", schedules = [#fpq.schedule<name = "warp_specialized_mma", tile = [8, 128, 128], warps = [4, 2], stages = 3, max_rows = 8>]>
// SM100: #fpq.plan<engine = "bf16", schedules = [#fpq.schedule<name = "warp_specialized_mma", tile = [8, 128, 128], warps = [4, 2], stages = 3, max_rows = 8>]>
// SM120: #fpq.plan<engine = "bf16", schedules = [#fpq.schedule<name = "warp_specialized_mma", tile = [8, 128, 128], warps = [4, 2], stages = 3, max_rows = 8>]>
func.func @one_row(%x: tensor<1x256xbf16>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  %y = fpq.matmul ins(%x, %w : tensor<1x256xbf16>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

// CHECK-LABEL: func @many_rows
// AVX2: #fpq.plan<engine = "int8", schedules = [#fpq.schedule<name = "staged", tile = [4, 16, 1024]>]>
// ZEN4: #fpq.plan<engine = "int8", schedules = [#fpq.schedule<name = "staged", tile = [6, 32, 512]>]>
// ARM: #fpq.plan<engine = "int8", schedules = [#fpq.schedule<name = "staged", tile = [6, 8, 1024]>]>
// SM75: #fpq.plan<engine = "linalg">
// SM89: #fpq.plan<engine = "bf16", schedules = [#fpq.schedule<name = "multistage_mma", tile = [128, 128, 128], warps = [8, 1], stages = 2>]>
// SM90: #fpq.plan<engine = "bf16", schedules = [#fpq.schedule<name = "warp_specialized_wgmma", tile = [256, 128, 128], warps = [8, 1], stages = 3>]>
// SM100: #fpq.plan<engine = "block_scaled", schedules = [#fpq.schedule<name = "persistent_tcgen05", tile = [128, 128, 256], warps = [4, 1], stages = 5>]>
// SM120: #fpq.plan<engine = "block_scaled", schedules = [#fpq.schedule<name = "warp_specialized_mma", tile = [128, 128, 256], warps = [4, 1], stages = 2>]>
func.func @many_rows(%x: !fpq.tensor<512x256xbf16, nvfp4>, %w: !fpq.tensor<64x256xbf16, nvfp4>, %c: tensor<512x64xf32>) -> tensor<512x64xf32> {
  %y = fpq.matmul ins(%x, %w : !fpq.tensor<512x256xbf16, nvfp4>, !fpq.tensor<64x256xbf16, nvfp4>) outs(%c : tensor<512x64xf32>) -> tensor<512x64xf32>
  return %y : tensor<512x64xf32>
}

// CHECK-LABEL: func @dynamic_rows
// AVX2: #fpq.plan<engine = "f32", schedules = [#fpq.schedule<name = "streaming", tile = [4, 16, 32], max_rows = 4>, #fpq.schedule<name = "staged", tile = [6, 16, 256]>]>
// ZEN4: #fpq.plan<engine = "bf16", schedules = [#fpq.schedule<name = "streaming", tile = [4, 32, 32], max_rows = 4>, #fpq.schedule<name = "staged", tile = [13, 16, 512]>]>
// ARM: #fpq.plan<engine = "f32", schedules = [#fpq.schedule<name = "streaming", tile = [3, 16, 32], max_rows = 3>, #fpq.schedule<name = "staged", tile = [5, 16, 256]>]>
// SM90: #fpq.plan<engine = "fp8", schedules = [#fpq.schedule<name = "warp_specialized_wgmma", tile = [16, 64, 128], warps = [4, 1], stages = 8, max_rows = 16>, #fpq.schedule<name = "warp_specialized_wgmma", tile = [64, 128, 128], warps = [8, 1], stages = 4, max_rows = 64>, #fpq.schedule<name = "warp_specialized_wgmma", tile = [128, 128, 128], warps = [8, 1], stages = 6>]>
func.func @dynamic_rows(%x: !fpq.tensor<?x256xbf16, fp8_group>, %w: !fpq.tensor<64x256xbf16, fp8_block>, %c: tensor<?x64xf32>) -> tensor<?x64xf32> {
  %y = fpq.matmul ins(%x, %w : !fpq.tensor<?x256xbf16, fp8_group>, !fpq.tensor<64x256xbf16, fp8_block>) outs(%c : tensor<?x64xf32>) -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}

// CHECK-LABEL: func @negative_linalg
// CHECK-NOT: fpq.plan
func.func @negative_linalg(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %y = linalg.matmul ins(%x, %x : tensor<8x8xf32>, tensor<8x8xf32>) outs(%x : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}
