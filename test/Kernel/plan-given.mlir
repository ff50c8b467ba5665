// RUN: fpq-opt %s --fpq-set-processor="triple=x86_64-linux-gnu cpu=haswell" --fpq-plan --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @engine
// CHECK: #fpq.plan<engine = "f32", schedules = [#fpq.schedule<name = "streaming", tile = [4, 16, 32], max_rows = 4>]>
func.func @engine(%x: !fpq.tensor<1x256xbf16, int8>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  // expected-remark @below {{still multiplied in f32, since its plan asks for that}}
  %y = fpq.matmul {fpq.plan = #fpq.plan<engine = "f32">}
      ins(%x, %w : !fpq.tensor<1x256xbf16, int8>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

// -----
// CHECK-LABEL: func @schedule
// CHECK: #fpq.plan<engine = "int8", schedules = [#fpq.schedule<name = "staged", tile = [4, 16, 1024]>]>
func.func @schedule(%x: !fpq.tensor<1x256xbf16, int8>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  %y = fpq.matmul {fpq.plan = #fpq.plan<schedules = [#fpq.schedule<name = "staged">]>}
      ins(%x, %w : !fpq.tensor<1x256xbf16, int8>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

// -----
// CHECK-LABEL: func @threshold
// CHECK: #fpq.plan<engine = "int8", schedules = [#fpq.schedule<name = "streaming", tile = [4, 16, 32], max_rows = 1>, #fpq.schedule<name = "staged", tile = [4, 16, 1024]>]>
func.func @threshold(%x: !fpq.tensor<?x256xbf16, int8>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<?x64xf32>) -> tensor<?x64xf32> {
  %y = fpq.matmul {fpq.plan = #fpq.plan<schedules = [#fpq.schedule<name = "streaming", max_rows = 1>, #fpq.schedule<name = "staged">]>}
      ins(%x, %w : !fpq.tensor<?x256xbf16, int8>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<?x64xf32>) -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}

// -----
func.func @unknown_engine(%x: !fpq.tensor<1x256xbf16, int8>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  // expected-error @below {{expected one of the engines int8, int16, bf16, f32, dequantize or linalg, but got "fp8"}}
  %y = fpq.matmul {fpq.plan = #fpq.plan<engine = "fp8">}
      ins(%x, %w : !fpq.tensor<1x256xbf16, int8>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

// -----
func.func @unfit_engine(%x: tensor<1x256xbf16>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  // expected-error @below {{the engine 'int8' of haswell does not fit}}
  %y = fpq.matmul {fpq.plan = #fpq.plan<engine = "int8">}
      ins(%x, %w : tensor<1x256xbf16>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

// -----
func.func @unknown_tile(%x: !fpq.tensor<1x256xbf16, int8>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  // expected-error @below {{expected schedules from [#fpq.schedule<name = "streaming"}}
  %y = fpq.matmul {fpq.plan = #fpq.plan<schedules = [#fpq.schedule<tile = [5, 16, 32]>]>}
      ins(%x, %w : !fpq.tensor<1x256xbf16, int8>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

// -----
func.func @threshold_past_the_limit(%x: !fpq.tensor<1x256xbf16, int8>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  // expected-error @below {{expected schedules from}}
  %y = fpq.matmul {fpq.plan = #fpq.plan<schedules = [#fpq.schedule<name = "streaming", max_rows = 5>]>}
      ins(%x, %w : !fpq.tensor<1x256xbf16, int8>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

// -----
func.func @repeated_schedule(%x: !fpq.tensor<?x256xbf16, int8>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<?x64xf32>) -> tensor<?x64xf32> {
  // expected-error @below {{each at most once}}
  %y = fpq.matmul {fpq.plan = #fpq.plan<schedules = [#fpq.schedule<name = "staged", max_rows = 1>, #fpq.schedule<name = "staged">]>}
      ins(%x, %w : !fpq.tensor<?x256xbf16, int8>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<?x64xf32>) -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}

// -----
func.func @too_many_rows(%x: !fpq.tensor<5x256xbf16, int8>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<5x64xf32>) -> tensor<5x64xf32> {
  // expected-error @below {{none of its schedules takes an M of 5}}
  %y = fpq.matmul {fpq.plan = #fpq.plan<schedules = [#fpq.schedule<name = "streaming">]>}
      ins(%x, %w : !fpq.tensor<5x256xbf16, int8>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<5x64xf32>) -> tensor<5x64xf32>
  return %y : tensor<5x64xf32>
}

// -----
func.func @dynamic_rows(%x: !fpq.tensor<?x256xbf16, int8>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<?x64xf32>) -> tensor<?x64xf32> {
  // expected-error @below {{none of its schedules takes any M}}
  %y = fpq.matmul {fpq.plan = #fpq.plan<schedules = [#fpq.schedule<name = "streaming">]>}
      ins(%x, %w : !fpq.tensor<?x256xbf16, int8>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<?x64xf32>) -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}

// -----
func.func @no_schedules(%x: !fpq.tensor<1x256xbf16, int8>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  // expected-error @below {{none of its schedules}}
  %y = fpq.matmul {fpq.plan = #fpq.plan<schedules = []>}
      ins(%x, %w : !fpq.tensor<1x256xbf16, int8>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

// -----
func.func @splits(%x: !fpq.tensor<1x256xbf16, int8>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  // expected-error @below {{the engine 'int8' does not split K}}
  %y = fpq.matmul {fpq.plan = #fpq.plan<splits = 2>}
      ins(%x, %w : !fpq.tensor<1x256xbf16, int8>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

// -----
func.func @no_plan(%x: !fpq.tensor<1x256xbf16, int8>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  // expected-error @below {{expected a #fpq.plan, but got "int8"}}
  %y = fpq.matmul {fpq.plan = "int8"}
      ins(%x, %w : !fpq.tensor<1x256xbf16, int8>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

// -----
func.func @no_schedule(%x: !fpq.tensor<1x256xbf16, int8>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  // expected-error @below {{expected a list of #fpq.schedule}}
  %y = fpq.matmul {fpq.plan = #fpq.plan<schedules = ["staged"]>}
      ins(%x, %w : !fpq.tensor<1x256xbf16, int8>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}
