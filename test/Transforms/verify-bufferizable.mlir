// RUN: fpq-opt %s --split-input-file --fpq-verify-bufferizable --verify-diagnostics

func.func @tosa(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{'tosa.abs' of the tosa dialect has no lowering on tensors}}
  %0 = tosa.abs %x : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----
func.func @negative_linalg(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.abs ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
