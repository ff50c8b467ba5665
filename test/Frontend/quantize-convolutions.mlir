// RUN: fpq-opt %s --fpq-quantize=weights=mxfp4 2>%t | FileCheck %s
// RUN: FileCheck %s --check-prefix=REMARK < %t

// The padding is part of the patches, which have their channels last.
// CHECK-LABEL: @padded
// CHECK: %[[W:.*]] = fpq.constant {{.*}} : !fpq.tensor<8x288xf32, mxfp4>
// CHECK-NOT: tensor.pad
// CHECK: %[[X:.*]] = linalg.transpose ins(%arg0 {{.*}} permutation = [0, 2, 3, 1]
// CHECK: %[[ROWS:.*]] = fpq.patches %[[X]] window [1, 3, 3] strides [1, 2, 2] dilations [1, 1, 1] padding [0, 1, 1]
// CHECK: fpq.matmul ins(%[[ROWS]], %[[W]] : tensor<1x4x4x288xf32>,
// REMARK: padded#conv0 8x288 stem: quantized to mxfp4
func.func @padded(%x: tensor<1x32x8x8xf32>, %c: tensor<1x8x4x4xf32>) -> tensor<1x8x4x4xf32> {
  %w = arith.constant dense<0.5> : tensor<8x32x3x3xf32>
  %zero = arith.constant 0.0 : f32
  %p = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%n: index, %k: index, %i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<1x32x8x8xf32> to tensor<1x32x10x10xf32>
  %y = linalg.conv_2d_nchw_fchw {strides = dense<2> : vector<2xi64>}
      ins(%p, %w : tensor<1x32x10x10xf32>, tensor<8x32x3x3xf32>)
      outs(%c : tensor<1x8x4x4xf32>) -> tensor<1x8x4x4xf32> loc("stem")
  return %y : tensor<1x8x4x4xf32>
}

// CHECK-LABEL: @pointwise
// CHECK-NOT: fpq.patches
// CHECK: fpq.matmul ins(%arg0,
func.func @pointwise(%x: tensor<1x8x32xf32>, %c: tensor<1x8x4xf32>) -> tensor<1x8x4xf32> {
  %w = arith.constant dense<0.5> : tensor<1x32x4xf32>
  %y = linalg.conv_1d_nwc_wcf ins(%x, %w : tensor<1x8x32xf32>, tensor<1x32x4xf32>)
      outs(%c : tensor<1x8x4xf32>) -> tensor<1x8x4xf32>
  return %y : tensor<1x8x4xf32>
}

// CHECK-LABEL: @depthwise
// CHECK: linalg.depthwise_conv_1d_nwc_wc
// REMARK: depthwise#conv0: left in float, since it is depthwise
func.func @depthwise(%x: tensor<1x8x32xf32>, %c: tensor<1x6x32xf32>) -> tensor<1x6x32xf32> {
  %w = arith.constant dense<0.5> : tensor<3x32xf32>
  %y = linalg.depthwise_conv_1d_nwc_wc ins(%x, %w : tensor<1x8x32xf32>, tensor<3x32xf32>)
      outs(%c : tensor<1x6x32xf32>) -> tensor<1x6x32xf32>
  return %y : tensor<1x6x32xf32>
}

// REMARK: remark: quantized 0 of 0 matmuls, 2 of 3 convolutions:
