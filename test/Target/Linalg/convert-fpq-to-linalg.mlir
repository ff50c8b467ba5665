// RUN: fpq-opt %s --convert-fpq-to-linalg | FileCheck %s

!q = !fpq.tensor<8x64xf32, mxfp4>

// CHECK-LABEL: func @quantize
// CHECK-NOT: fpq.quantize
// CHECK: linalg.generic
// CHECK: %[[Q:.*]] = fpq.assemble %{{.*}}, %{{.*}} : tensor<8x32xi8>, tensor<8x2xi8>
// CHECK: return %[[Q]]
func.func @quantize(%x: tensor<8x64xf32>) -> !q {
  %q = fpq.quantize %x : tensor<8x64xf32> -> !q
  return %q : !q
}

// CHECK-LABEL: func @dequantize
// CHECK: fpq.disassemble %arg0
// CHECK: linalg.generic
// CHECK-NOT: fpq.dequantize
func.func @dequantize(%q: !q) -> tensor<8x64xf32> {
  %x = fpq.dequantize %q : !q -> tensor<8x64xf32>
  return %x : tensor<8x64xf32>
}

// CHECK-LABEL: func @negative_constant
// CHECK-NEXT: fpq.constant
func.func @negative_constant() -> !q {
  %q = fpq.constant [dense<1> : tensor<8x32xi8>, dense<127> : tensor<8x2xi8>] : !q
  return %q : !q
}
