// RUN: fpq-opt %s --fpq-set-processor="triple=x86_64-linux-gnu cpu=haswell" --fpq-quantize-to-kernels | FileCheck %s

!q = !fpq.tensor<8x64xf32, mxfp4>

// One kernel rotates and quantizes.
// CHECK-LABEL: func @rotated
// CHECK-NOT: fpq.hadamard
// CHECK: fpq.launch
// CHECK-NOT: fpq.launch
// CHECK: %[[Q:.*]] = fpq.assemble
// CHECK: return %[[Q]]
func.func @rotated(%x: tensor<8x64xf32>) -> !q {
  %r = fpq.hadamard %x size 32 : tensor<8x64xf32>
  %q = fpq.quantize %r : tensor<8x64xf32> -> !q
  return %q : !q
}

// CHECK-LABEL: func @searching_rule
// CHECK: fpq.launch @fpq_chunks
func.func @searching_rule(%x: tensor<8x64xf32>) -> !q {
  %q = fpq.quantize %x {scale_rule = "mse"} : tensor<8x64xf32> -> !q
  return %q : !q
}

!asymmetric = !fpq.tensor<8x64xf32, #fpq.scheme<ui4, block = [32], scale = f16, zero_point = i8>>

// CHECK-LABEL: func @negative_zero_points
// CHECK-NEXT: fpq.quantize
func.func @negative_zero_points(%x: tensor<8x64xf32>) -> !asymmetric {
  %q = fpq.quantize %x : tensor<8x64xf32> -> !asymmetric
  return %q : !asymmetric
}
