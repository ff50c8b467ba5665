// RUN: fpq-opt %s --convert-fpq-to-scaling-extf | FileCheck %s

!mx = !fpq.tensor<8x64xf32, mxfp8_e4m3>

// CHECK-LABEL: func @matmul
// CHECK: ["parallel", "parallel", "reduction", "reduction"]} ins({{.*}} : tensor<8x2x32xf8E4M3FN>, tensor<8x2x32xf8E4M3FN>, tensor<8x2xf8E8M0FNU>, tensor<8x2xf8E8M0FNU>)
// CHECK-COUNT-2: arith.scaling_extf
// CHECK-NOT: fpq.matmul
func.func @matmul(%a: !mx, %w: !mx, %c: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %y = fpq.matmul ins(%a, %w : !mx, !mx) outs(%c : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// CHECK-LABEL: func @negative_other_scales
// CHECK-NEXT: fpq.dequantize
func.func @negative_other_scales(%q: !fpq.tensor<8x64xf32, nvfp4>) -> tensor<8x64xf32> {
  %x = fpq.dequantize %q : !fpq.tensor<8x64xf32, nvfp4> -> tensor<8x64xf32>
  return %x : tensor<8x64xf32>
}
