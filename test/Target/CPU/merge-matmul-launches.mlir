// RUN: fpq-opt %s --fpq-set-processor="triple=x86_64-linux-gnu cpu=haswell" --fpq-pack-weights \
// RUN:   --fpq-matmul-to-kernels --canonicalize --cse > %t
// RUN: fpq-opt %t --fpq-merge-matmul-launches --canonicalize | FileCheck %s

!x = tensor<1x64xf32>
!w = !fpq.tensor<64x64xf32, mxfp4, packed<columns = 16, word = 32, step = 32>>
#same = affine_map<(m, n) -> (m, n)>

// Each has four tiles.
// CHECK-LABEL: func @side_by_side
// CHECK: fpq.launch @fpq_activations
// CHECK-NOT: fpq.launch
// CHECK: :2 = fpq.launch @fpq_matmuls{{.*}} tiles(%c8)
// CHECK-NEXT: return
func.func @side_by_side(%x: !x, %q: !w, %k: !w, %c: !x) -> (!x, !x) {
  %0 = fpq.matmul ins(%x, %q : !x, !w) outs(%c : !x) -> !x
  %1 = fpq.matmul ins(%x, %k : !x, !w) outs(%c : !x) -> !x
  return %0, %1 : !x, !x
}

// CHECK-LABEL: func @gated
// CHECK: :2 = fpq.launch @fpq_matmuls{{.*}} tiles(%c4)
// CHECK-NEXT: return
func.func @gated(%x: !x, %gate: !w, %up: !w, %c: !x) -> !x {
  %0 = fpq.matmul ins(%x, %gate : !x, !w) outs(%c : !x) -> !x
  %1 = fpq.matmul ins(%x, %up : !x, !w) outs(%c : !x) -> !x
  %2 = linalg.generic {indexing_maps = [#same, #same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%0, %1 : !x, !x) outs(%c : !x) {
  ^bb0(%a: f32, %b: f32, %out: f32):
    %product = arith.mulf %a, %b : f32
    linalg.yield %product : f32
  } -> !x
  return %2 : !x
}

// A tile of the second needs all of the first.
// CHECK-LABEL: func @negative_softmax_between
// CHECK-NOT: @fpq_matmuls
// CHECK: return
func.func @negative_softmax_between(%x: !x, %w: !w, %u: !w, %c: !x) -> !x {
  %0 = fpq.matmul ins(%x, %w : !x, !w) outs(%c : !x) -> !x
  %1 = linalg.softmax dimension(1) ins(%0 : !x) outs(%c : !x) -> !x
  %2 = fpq.matmul ins(%x, %u : !x, !w) outs(%1 : !x) -> !x
  return %2 : !x
}
