// A Llama-style transformer block on 128 tokens: width 1024, 16 heads of 64,
// and a gated MLP of 2816. The demo supplies the weights.

#each = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#x = affine_map<(m, n, k) -> (m, k)>
#w = affine_map<(m, n, k) -> (n, k)>
#y = affine_map<(m, n, k) -> (m, n)>

!tokens = tensor<128x1024xf32>
!heads = tensor<128x16x64xf32>
!scores = tensor<16x128x128xf32>
!hidden = tensor<128x2816xf32>

func.func private @rms_norm(%x: !tokens) -> !tokens {
  %width = arith.constant 1024.0 : f32
  %epsilon = arith.constant 1.0e-5 : f32
  %zeros = arith.constant dense<0.0> : tensor<128xf32>
  %squares = linalg.reduce ins(%x : !tokens) outs(%zeros : tensor<128xf32>) dimensions = [1]
    (%value: f32, %sum: f32) {
      %square = arith.mulf %value, %value : f32
      %next = arith.addf %square, %sum : f32
      linalg.yield %next : f32
    }
  %empty = tensor.empty() : !tokens
  %y = linalg.generic {indexing_maps = [#each, #row, #each], iterator_types = ["parallel", "parallel"]}
      ins(%x, %squares : !tokens, tensor<128xf32>) outs(%empty : !tokens) {
  ^bb0(%value: f32, %sum: f32, %_: f32):
    %mean = arith.divf %sum, %width : f32
    %safe = arith.addf %mean, %epsilon : f32
    %factor = math.rsqrt %safe : f32
    %result = arith.mulf %value, %factor : f32
    linalg.yield %result : f32
  } -> !tokens
  return %y : !tokens
}

func.func private @causal_attention(%q: !tokens, %k: !tokens, %v: !tokens) -> !tokens {
  %qh = tensor.expand_shape %q [[0], [1, 2]] output_shape [128, 16, 64] : !tokens into !heads
  %kh = tensor.expand_shape %k [[0], [1, 2]] output_shape [128, 16, 64] : !tokens into !heads
  %vh = tensor.expand_shape %v [[0], [1, 2]] output_shape [128, 16, 64] : !tokens into !heads
  %no_scores = arith.constant dense<0.0> : !scores
  %scores = linalg.contract indexing_maps = [
        affine_map<(h, i, j, d) -> (i, h, d)>,
        affine_map<(h, i, j, d) -> (j, h, d)>,
        affine_map<(h, i, j, d) -> (h, i, j)>]
      ins(%qh, %kh : !heads, !heads) outs(%no_scores : !scores) -> !scores

  %eighth = arith.constant 0.125 : f32
  %never = arith.constant 0xFF800000 : f32
  %empty = tensor.empty() : !scores
  %masked = linalg.map ins(%scores : !scores) outs(%empty : !scores) (%score: f32, %_: f32) {
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %future = arith.cmpi ugt, %j, %i : index
    %scaled = arith.mulf %score, %eighth : f32
    %result = arith.select %future, %never, %scaled : f32
    linalg.yield %result : f32
  }
  %shares = linalg.softmax dimension(2) ins(%masked : !scores) outs(%empty : !scores) -> !scores

  %no_heads = arith.constant dense<0.0> : !heads
  %mixed = linalg.contract indexing_maps = [
        affine_map<(h, i, d, j) -> (h, i, j)>,
        affine_map<(h, i, d, j) -> (j, h, d)>,
        affine_map<(h, i, d, j) -> (i, h, d)>]
      ins(%shares, %vh : !scores, !heads) outs(%no_heads : !heads) -> !heads
  %y = tensor.collapse_shape %mixed [[0], [1, 2]] : !heads into !tokens
  return %y : !tokens
}

func.func @main(%x: !tokens) -> !tokens {
  %wq = arith.constant dense_resource<query> : tensor<1024x1024xf32>
  %wk = arith.constant dense_resource<key> : tensor<1024x1024xf32>
  %wv = arith.constant dense_resource<value> : tensor<1024x1024xf32>
  %wo = arith.constant dense_resource<output> : tensor<1024x1024xf32>
  %wg = arith.constant dense_resource<gate> : tensor<2816x1024xf32>
  %wu = arith.constant dense_resource<up> : tensor<2816x1024xf32>
  %wd = arith.constant dense_resource<down> : tensor<1024x2816xf32>
  %no_tokens = arith.constant dense<0.0> : !tokens
  %no_hidden = arith.constant dense<0.0> : !hidden

  %a = func.call @rms_norm(%x) : (!tokens) -> !tokens
  %q = linalg.matmul indexing_maps = [#x, #w, #y] ins(%a, %wq : !tokens, tensor<1024x1024xf32>) outs(%no_tokens : !tokens) -> !tokens
  %k = linalg.matmul indexing_maps = [#x, #w, #y] ins(%a, %wk : !tokens, tensor<1024x1024xf32>) outs(%no_tokens : !tokens) -> !tokens
  %v = linalg.matmul indexing_maps = [#x, #w, #y] ins(%a, %wv : !tokens, tensor<1024x1024xf32>) outs(%no_tokens : !tokens) -> !tokens
  %mixed = func.call @causal_attention(%q, %k, %v) : (!tokens, !tokens, !tokens) -> !tokens
  %h = linalg.matmul indexing_maps = [#x, #w, #y] ins(%mixed, %wo : !tokens, tensor<1024x1024xf32>) outs(%x : !tokens) -> !tokens

  %b = func.call @rms_norm(%h) : (!tokens) -> !tokens
  %gate = linalg.matmul indexing_maps = [#x, #w, #y] ins(%b, %wg : !tokens, tensor<2816x1024xf32>) outs(%no_hidden : !hidden) -> !hidden
  %up = linalg.matmul indexing_maps = [#x, #w, #y] ins(%b, %wu : !tokens, tensor<2816x1024xf32>) outs(%no_hidden : !hidden) -> !hidden
  %ones = arith.constant dense<1.0> : !hidden
  %negated = arith.negf %gate : !hidden
  %exp = math.exp %negated : !hidden
  %divisor = arith.addf %exp, %ones : !hidden
  %silu = arith.divf %gate, %divisor : !hidden
  %gated = arith.mulf %silu, %up : !hidden
  %y = linalg.matmul indexing_maps = [#x, #w, #y] ins(%gated, %wd : !hidden, tensor<1024x2816xf32>) outs(%h : !tokens) -> !tokens
  return %y : !tokens
}
