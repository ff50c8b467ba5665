func.func @main() -> f32 {
  %one = arith.constant 1.0 : f32
  %c0 = arith.constant 0 : index
  %empty = tensor.empty() : tensor<2x64xf32>
  %x = linalg.fill ins(%one : f32) outs(%empty : tensor<2x64xf32>) -> tensor<2x64xf32>
  %w = arith.constant dense<0.75> : tensor<64x8xf32>
  %zeros = arith.constant dense<0.0> : tensor<2x8xf32>
  %y = linalg.matmul ins(%x, %w : tensor<2x64xf32>, tensor<64x8xf32>)
                     outs(%zeros : tensor<2x8xf32>) -> tensor<2x8xf32>
  %first = tensor.extract %y[%c0, %c0] : tensor<2x8xf32>
  return %first : f32
}
