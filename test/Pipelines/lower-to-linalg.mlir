// Stock mlir-opt takes the output, which has none of upstream's narrow floats.
// RUN: fpq-opt %s --fpq-lower-to-linalg | mlir-opt | FileCheck %s --implicit-check-not=fpq. --implicit-check-not=f4E2M1FN --implicit-check-not=f8E

// CHECK-LABEL: @quantize
// CHECK-SAME: -> (tensor<8x32xi8>, tensor<8x2xi8>)
// CHECK: tensor.expand_shape %arg0 {{.*}} into tensor<8x2x32xf32>
// CHECK: iterator_types = ["parallel", "parallel", "reduction"]
func.func @quantize(%x: tensor<8x64xf32>) -> !fpq.tensor<8x64xf32, mxfp4> {
  %q = fpq.quantize %x : tensor<8x64xf32> -> !fpq.tensor<8x64xf32, mxfp4>
  return %q : !fpq.tensor<8x64xf32, mxfp4>
}

// The sum is in f32, and is rounded once.
// CHECK-LABEL: @matmul
// CHECK: cf.assert %{{.*}}, "the operands of a matmul disagree on M"
// CHECK: iterator_types = ["parallel", "parallel", "reduction"]} ins(%{{.*}} : tensor<?x64xf32>, tensor<8x64xf32>) outs(%{{.*}} : tensor<?x8xf32>)
// CHECK: arith.truncf %{{.*}} : f32 to bf16
func.func @matmul(%a: tensor<?x64xbf16>, %w: !fpq.tensor<8x64xbf16, nvfp4>, %c: tensor<?x8xbf16>) -> tensor<?x8xbf16> {
  %y = fpq.matmul ins(%a, %w : tensor<?x64xbf16>, !fpq.tensor<8x64xbf16, nvfp4>) outs(%c : tensor<?x8xbf16>) -> tensor<?x8xbf16>
  return %y : tensor<?x8xbf16>
}

// A weight stays small.
// CHECK-LABEL: @constant
// CHECK: arith.constant dense_resource<{{.*}}> : tensor<1x4xi8>
func.func @constant() -> tensor<1x4xf32> {
  %q = fpq.constant [dense_resource<data> : tensor<1x4xi8>] : !fpq.tensor<1x4xf32, e4m3>
  %x = fpq.dequantize %q : !fpq.tensor<1x4xf32, e4m3> -> tensor<1x4xf32>
  return %x : tensor<1x4xf32>
}

{-# dialect_resources: { builtin: { data: "0x0100000001020304" } } #-}
