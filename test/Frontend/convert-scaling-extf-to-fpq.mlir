// RUN: fpq-opt %s --convert-scaling-extf-to-fpq --canonicalize --verify-diagnostics | FileCheck %s

#element = affine_map<(n, b, k) -> (n, b, k)>
#block = affine_map<(n, b, k) -> (n, b)>

// CHECK-LABEL: func @blocks
// CHECK: %[[Q:.*]] = fpq.assemble {{.*}} -> !fpq.tensor<8x64xf32, mxfp8_e4m3>
// CHECK: fpq.dequantize %[[Q]]
// CHECK-NOT: arith.scaling_extf
func.func @blocks(%x: tensor<8x2x32xf8E4M3FN>, %scales: tensor<8x2xf8E8M0FNU>, %out: tensor<8x2x32xf32>) -> tensor<8x2x32xf32> {
  %y = linalg.generic {indexing_maps = [#element, #block, #element], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%x, %scales : tensor<8x2x32xf8E4M3FN>, tensor<8x2xf8E8M0FNU>) outs(%out : tensor<8x2x32xf32>) {
  ^bb0(%element: f8E4M3FN, %scale: f8E8M0FNU, %old: f32):
    %0 = arith.scaling_extf %element, %scale : f8E4M3FN, f8E8M0FNU to f32
    linalg.yield %0 : f32
  } -> tensor<8x2x32xf32>
  return %y : tensor<8x2x32xf32>
}

// CHECK-LABEL: func @negative_float_scale
// CHECK-NEXT: arith.scaling_extf
func.func @negative_float_scale(%x: f4E2M1FN, %scale: f32) -> f32 {
  // expected-remark @below {{left as it is}}
  %y = arith.scaling_extf %x, %scale : f4E2M1FN, f32 to f32
  return %y : f32
}
