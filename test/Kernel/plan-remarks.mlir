// RUN: fpq-opt %s --fpq-set-processor="triple=x86_64-linux-gnu cpu=haswell" --fpq-plan --split-input-file --verify-diagnostics

func.func @rounded_to_int8(%x: !fpq.tensor<1x256xbf16, int8>, %w: !fpq.tensor<64x256xbf16, nf4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  // expected-remark @below {{slow path: the activations are rounded to int8 and still multiplied in f32, since no faster kernel for haswell multiplies int8 by nf4}}
  %y = fpq.matmul ins(%x, %w : !fpq.tensor<1x256xbf16, int8>, !fpq.tensor<64x256xbf16, nf4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

func.func @rounded_to_bf16(%x: !fpq.tensor<1x256xf32, bf16>, %w: !fpq.tensor<64x256xf32, mxfp4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  // expected-remark @below {{rounded to bf16 and still multiplied in f32}}
  %y = fpq.matmul ins(%x, %w : !fpq.tensor<1x256xf32, bf16>, !fpq.tensor<64x256xf32, mxfp4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

func.func @packed_elsewhere(%x: tensor<1x256xbf16>, %w: !fpq.tensor<64x256xbf16, mxfp4, packed<columns = 64, word = 32, step = 32>>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  // expected-remark @below {{the weight is decoded to f32 on every call, since the weight is packed for another kernel}}
  %y = fpq.matmul ins(%x, %w : tensor<1x256xbf16>, !fpq.tensor<64x256xbf16, mxfp4, packed<columns = 64, word = 32, step = 32>>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

func.func @plain_kernel(%x: tensor<1x256xbf16>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  // expected-remark @below {{the matmul takes the plain kernel, since its plan asks for that}}
  %y = fpq.matmul {fpq.plan = #fpq.plan<engine = "linalg">}
      ins(%x, %w : tensor<1x256xbf16>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

func.func @negative_integers(%x: !fpq.tensor<1x256xbf16, int8>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  %y = fpq.matmul ins(%x, %w : !fpq.tensor<1x256xbf16, int8>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

func.func @negative_exact_f32(%x: tensor<1x256xf32>, %w: !fpq.tensor<64x256xf32, nf4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  %y = fpq.matmul ins(%x, %w : tensor<1x256xf32>, !fpq.tensor<64x256xf32, nf4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

func.func @negative_exact_bf16(%x: tensor<1x256xbf16>, %w: !fpq.tensor<64x256xbf16, nf4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  %y = fpq.matmul ins(%x, %w : tensor<1x256xbf16>, !fpq.tensor<64x256xbf16, nf4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

func.func @negative_already_bf16(%x: !fpq.tensor<1x256xbf16, bf16>, %w: !fpq.tensor<64x256xbf16, mxfp4>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  %y = fpq.matmul ins(%x, %w : !fpq.tensor<1x256xbf16, bf16>, !fpq.tensor<64x256xbf16, mxfp4>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}
