// RUN: fpq-opt %s --fpq-set-processor="triple=x86_64-linux-gnu cpu=haswell" --fpq-attention-to-kernels --canonicalize | FileCheck %s
// RUN: fpq-opt %s --fpq-set-chip=chip=sm_89 --fpq-attention-to-kernels 2>&1 | FileCheck %s --check-prefix=GPU
// RUN: fpq-opt %s --fpq-set-chip=chip=sm_75 --fpq-attention-to-kernels 2>&1 | FileCheck %s --check-prefix=TURING

// GPU-NOT: remark
// GPU-LABEL: func @decode
// GPU: fpq.launch @fpq_attention{{.*}}engine = "mma", schedules = [#fpq.schedule<name = "streaming"
// GPU-NOT: fpq.launch
// GPU-LABEL: func @prefill
// GPU: fpq.launch @fpq_attention{{.*}}name = "tiled"
// GPU: nvvm.mma.sync

// TURING: remark: slow path: the attention stores every score, since fpq has no tensor-core kernel for sm_75
// TURING-NOT: fpq.launch

!cache = !fpq.tensor<2x512x64xf32, int8>
!seen = !fpq.tensor<2x?x64xf32, int8>

// The kernels take the whole cache, so its slice is not copied.
// CHECK-LABEL: func @decode
// CHECK: fpq.launch @fpq_attention_streaming {{.*}}name = "streaming", tile = [3, 256, 64], max_rows = 1>]>{{.*}} tensor<2x512x64xi8>
// CHECK: fpq.launch @fpq_attention_merge
// CHECK-NEXT: return
func.func @decode(%q: tensor<6x1x64xf32>, %cache: !cache, %end: index) -> tensor<6x1x64xf32> {
  %seen = fpq.slice %cache[0, 0, 0] [2, %end, 64] : !cache -> !seen
  %y = fpq.attention %q, %seen, %seen : tensor<6x1x64xf32>, !seen, !seen -> tensor<6x1x64xf32>
  return %y : tensor<6x1x64xf32>
}

// CHECK-LABEL: func @prefill
// CHECK-NOT: @fpq_attention_streaming
// CHECK: fpq.launch @fpq_attention_tiled {{.*}}name = "tiled", tile = [16, 48, 64]>]>
func.func @prefill(%x: tensor<6x128x64xf32>) -> tensor<6x128x64xf32> {
  %y = fpq.attention %x, %x, %x : tensor<6x128x64xf32>, tensor<6x128x64xf32>, tensor<6x128x64xf32> -> tensor<6x128x64xf32>
  return %y : tensor<6x128x64xf32>
}

// CHECK-LABEL: func @negative_plan_asks_for_linalg
// CHECK-NOT: fpq.launch
// CHECK: math.exp
func.func @negative_plan_asks_for_linalg(%x: tensor<6x8x64xf32>) -> tensor<6x8x64xf32> {
  %y = fpq.attention %x, %x, %x {fpq.plan = #fpq.plan<engine = "linalg">}
      : tensor<6x8x64xf32>, tensor<6x8x64xf32>, tensor<6x8x64xf32> -> tensor<6x8x64xf32>
  return %y : tensor<6x8x64xf32>
}
