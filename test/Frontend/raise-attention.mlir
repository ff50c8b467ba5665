// RUN: fpq-opt %s --fpq-raise-attention --canonicalize | FileCheck %s

!scores = tensor<6x?x?xf32>
#all = affine_map<(h, t, s) -> (h, t, s)>

// CHECK-LABEL: func @repeated_keys_at_a_position
// CHECK-SAME: (%[[Q:.*]]: tensor<6x?x16xf32>, %[[K:.*]]: tensor<2x?x16xf32>, %[[V:.*]]: tensor<6x?x16xf32>, %[[AT:.*]]: index)
// CHECK: fpq.attention {{.*}} scale(%{{.*}}) causal(%[[AT]]) nan_if_all_masked
// CHECK-NOT: linalg.softmax
func.func @repeated_keys_at_a_position(%q: tensor<6x?x16xf32>, %k: tensor<2x?x16xf32>, %v: tensor<6x?x16xf32>,
                                      %position: index) -> tensor<6x?x16xf32> {
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %scale = arith.constant 0.25 : f32
  %never = arith.constant 0xFF800000 : f32
  %tokens = tensor.dim %q, %c1 : tensor<6x?x16xf32>
  %keys = tensor.dim %k, %c1 : tensor<2x?x16xf32>
  %room = tensor.empty(%keys) : tensor<2x3x?x16xf32>
  %repeats = linalg.broadcast ins(%k : tensor<2x?x16xf32>) outs(%room : tensor<2x3x?x16xf32>) dimensions = [1]
  %heads = tensor.collapse_shape %repeats [[0, 1], [2], [3]] : tensor<2x3x?x16xf32> into tensor<6x?x16xf32>
  %empty = tensor.empty(%tokens, %keys) : !scores
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !scores) -> !scores
  %products = linalg.contract indexing_maps = [affine_map<(h, t, s, d) -> (h, t, d)>, affine_map<(h, t, s, d) -> (h, s, d)>, affine_map<(h, t, s, d) -> (h, t, s)>]
      ins(%q, %heads : tensor<6x?x16xf32>, tensor<6x?x16xf32>) outs(%zeros : !scores) -> !scores
  %scores = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%products : !scores) outs(%empty : !scores) {
  ^bb0(%product: f32, %out: f32):
    %t = linalg.index 1 : index
    %s = linalg.index 2 : index
    %own = arith.addi %t, %position : index
    %is_future = arith.cmpi sgt, %s, %own : index
    %scaled = arith.mulf %product, %scale : f32
    %score = arith.select %is_future, %never, %scaled : f32
    linalg.yield %score : f32
  } -> !scores
  %weights = linalg.softmax dimension(2) ins(%scores : !scores) outs(%empty : !scores) -> !scores
  %init = linalg.fill ins(%zero : f32) outs(%q : tensor<6x?x16xf32>) -> tensor<6x?x16xf32>
  %y = linalg.batch_matmul ins(%weights, %v : !scores, tensor<6x?x16xf32>) outs(%init : tensor<6x?x16xf32>) -> tensor<6x?x16xf32>
  return %y : tensor<6x?x16xf32>
}

// CHECK-LABEL: func @negative_softmax_over_the_queries
// CHECK-NOT: fpq.attention
func.func @negative_softmax_over_the_queries(%q: tensor<8x8xf32>, %k: tensor<8x8xf32>, %v: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8x8xf32>
  %scores = linalg.matmul ins(%q, %k : tensor<8x8xf32>, tensor<8x8xf32>) outs(%zeros : tensor<8x8xf32>) -> tensor<8x8xf32>
  %weights = linalg.softmax dimension(0) ins(%scores : tensor<8x8xf32>) outs(%zeros : tensor<8x8xf32>) -> tensor<8x8xf32>
  %y = linalg.matmul ins(%weights, %v : tensor<8x8xf32>, tensor<8x8xf32>) outs(%zeros : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}
