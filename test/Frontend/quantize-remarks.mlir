// RUN: fpq-opt %s --fpq-quantize="weights=mxfp4 exclude=head" -o /dev/null 2>&1 | FileCheck %s
// RUN: fpq-opt %s --fpq-quantize="weights=mxfp4 include=#[01] exclude=head" -o /dev/null 2>&1 | FileCheck %s --check-prefix=BOTH
// RUN: fpq-opt %s --fpq-quantize="weights=nvfp4 runtime-weights=true" 2>&1 | FileCheck %s --check-prefix=RUNTIME
// RUN: fpq-opt %s --fpq-quantize='weights="<f6E3M2FN, block = [16], scale = bf16>"' 2>&1 | FileCheck %s --check-prefix=SPELLED

// RUN: not fpq-opt %s --fpq-quantize="weights=fp5" 2>&1 | FileCheck %s --check-prefix=SCHEME
// RUN: not fpq-opt %s --fpq-quantize="weights=mxfp4 activations=fp5" 2>&1 | FileCheck %s --check-prefix=SCHEME
// RUN: not fpq-opt %s --fpq-quantize="weights=mxfp4 exclude=tail" 2>&1 | FileCheck %s --check-prefix=UNMATCHED
// RUN: not fpq-opt %s --fpq-quantize="weights=mxfp4 include=a[" 2>&1 | FileCheck %s --check-prefix=REGEX
// RUN: not fpq-opt %s --fpq-quantize="weights=nf4 scale-rule=ceil" 2>&1 | FileCheck %s --check-prefix=RULE

// SCHEME: error: unknown scheme 'fp5'; the known ones are mxfp4, {{.*}}nvfp4
// UNMATCHED: error: exclude pattern 'tail' matches no matmul; labels look like 'model#0 8x64 layer'
// REGEX: error: include pattern 'a[' is no regular expression
// RULE: error: scale rule 'ceil' chooses a power of two, but the scheme has f32 scales
// SPELLED: !fpq.tensor<8x64xf32, <f6E3M2FN, block = [16], scale = bf16>>

!x = tensor<4x64xf32>
!w = tensor<64x8xf32>
!y = tensor<4x8xf32>
#matmul = {
  indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
  iterator_types = ["parallel", "parallel", "reduction"]
}

func.func @model(%x: !x, %v: !w, %c: !y, %i: tensor<4x4xi32>) -> (!y, tensor<4x4xi32>) {
  %layer = arith.constant dense<1.0> : !w loc("layer")
  %head = arith.constant dense<2.0> : !w loc("lm_head")

  // CHECK: :[[@LINE+2]]:8: remark: model#0 8x64 layer: quantized to mxfp4
  // BOTH: remark: model#0 8x64 layer: quantized to mxfp4
  %0 = linalg.matmul ins(%x, %layer : !x, !w) outs(%c : !y) -> !y
  // CHECK: remark: model#1 8x64 lm_head: left in float, since it matches exclude=head
  // BOTH: remark: model#1 8x64 lm_head: left in float, since it matches exclude=head
  %1 = linalg.matmul ins(%x, %head : !x, !w) outs(%0 : !y) -> !y
  // BOTH: remark: model#2 8x64 layer: left in float, since it does not match include=#[01]
  %2 = linalg.matmul ins(%x, %layer : !x, !w) outs(%1 : !y) -> !y
  // CHECK: remark: model#3 8x64: left in float, since neither operand is a constant
  // RUNTIME: fpq.quantize %{{.*}} : tensor<8x64xf32> -> !fpq.tensor<8x64xf32, nvfp4>
  %3 = linalg.matmul ins(%x, %v : !x, !w) outs(%2 : !y) -> !y
  // CHECK: remark: model#4 layer: left in float, since its body also applies 'math.exp'
  %4 = linalg.generic #matmul ins(%x, %layer : !x, !w) outs(%3 : !y) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %e = math.exp %b : f32
    %p = arith.mulf %a, %e : f32
    %s = arith.addf %sum, %p : f32
    linalg.yield %s : f32
  } -> !y
  // CHECK: remark: model#5 4x4: left alone, since its integers may have more than 8 bits
  %5 = linalg.matmul ins(%i, %i : tensor<4x4xi32>, tensor<4x4xi32>) outs(%i : tensor<4x4xi32>) -> tensor<4x4xi32>
  return %4, %5 : !y, tensor<4x4xi32>
}

// The shared weight counts once, and its float copy adds only bytes.
// CHECK-NEXT: remark: quantized 2 of 6 matmuls: 4096 bytes of weights became 4368 bytes, 34.12 bits per weight
// CHECK-NEXT: remark: 2048 bytes (47%) stay in layer : tensor<64x8xf32>, since model#4 is left alone: its body also applies 'math.exp'
// CHECK-NEXT: remark: 2048 bytes (47%) stay in lm_head : tensor<64x8xf32>, since model#1 is left alone: it matches exclude=head
