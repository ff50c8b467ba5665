// RUN: fpq-opt %s --split-input-file --fpq-quantize="weights=e4m3 remarks=false" --verify-diagnostics

func.func @nan(%x: tensor<1x2xf32>, %c: tensor<1x3xf32>) -> tensor<1x3xf32> {
  %w = arith.constant dense<[[1.0, 2.0, 3.0], [0x7FC00000, 5.0, 6.0]]> : tensor<2x3xf32> loc("up")
  // expected-error @below {{nan#0 3x2 up: the weight holds a NaN at [1, 0] of its 'tensor<2x3xf32>' constant}}
  %y = linalg.matmul ins(%x, %w : tensor<1x2xf32>, tensor<2x3xf32>) outs(%c : tensor<1x3xf32>) -> tensor<1x3xf32>
  return %y : tensor<1x3xf32>
}

// -----
func.func @infinity(%x: tensor<2xf16>, %c: tensor<f16>) -> tensor<f16> {
  %w = arith.constant dense<[1.0, 0xFC00]> : tensor<2xf16>
  // expected-error @below {{the weight holds an infinity at [1]}}
  %y = linalg.dot ins(%x, %w : tensor<2xf16>, tensor<2xf16>) outs(%c : tensor<f16>) -> tensor<f16>
  return %y : tensor<f16>
}

// -----
func.func @short_blob(%x: tensor<2xf32>, %c: tensor<f32>) -> tensor<f32> {
  // expected-error @below {{the blob of weight 'w' is missing, or is not the size of 'tensor<2xf32>'}}
  %w = arith.constant dense_resource<w> : tensor<2xf32>
  %y = linalg.dot ins(%x, %w : tensor<2xf32>, tensor<2xf32>) outs(%c : tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
{-# dialect_resources: { builtin: { w: "0x040000000000803F" } } #-}
