// RUN: fpq-opt %s --fpq-raise-contractions | FileCheck %s --check-prefixes=CHECK,ALL
// RUN: fpq-opt %s --fpq-raise-contractions=only-quantized | FileCheck %s --check-prefixes=CHECK,QUANTIZED

// CHECK-LABEL: func @constant_weight
// ALL: %[[W:.*]] = fpq.constant {{.*}} : !fpq.tensor<8x32xf32, <f32>>
// ALL: fpq.matmul ins(%arg0, %[[W]] :
// QUANTIZED: linalg.matmul
func.func @constant_weight(%x: tensor<2x32xf32>, %c: tensor<2x8xf32>) -> tensor<2x8xf32> {
  %w = arith.constant dense<0.3> : tensor<32x8xf32>
  %y = linalg.matmul ins(%x, %w : tensor<2x32xf32>, tensor<32x8xf32>) outs(%c : tensor<2x8xf32>) -> tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}

// CHECK-LABEL: func @dequantized_weight
// CHECK: fpq.matmul ins(%arg0, %arg1 : tensor<8x32xf32>, !fpq.tensor<8x32xf32, mxfp4>)
func.func @dequantized_weight(%x: tensor<8x32xf32>, %q: !fpq.tensor<8x32xf32, mxfp4>, %c: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %w = fpq.dequantize %q : !fpq.tensor<8x32xf32, mxfp4> -> tensor<8x32xf32>
  %y = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %w : tensor<8x32xf32>, tensor<8x32xf32>) outs(%c : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// CHECK-LABEL: func @negative_few_rows_and_no_constant
// CHECK-NEXT: linalg.matmul
func.func @negative_few_rows_and_no_constant(%x: tensor<2x32xf32>, %w: tensor<32x8xf32>, %c: tensor<2x8xf32>) -> tensor<2x8xf32> {
  %y = linalg.matmul ins(%x, %w : tensor<2x32xf32>, tensor<32x8xf32>) outs(%c : tensor<2x8xf32>) -> tensor<2x8xf32>
  return %y : tensor<2x8xf32>
}

!experts = !fpq.tensor<4x8x32xf32, mxfp4>
!rows = !fpq.tensor<?x32xf32, int8>

// The rows are sorted before they are rounded, and no expert is decoded.
// CHECK-LABEL: func @gathered_experts
// CHECK: fpq.grouped_matmul ins(%{{.*}}, %arg1, %{{.*}} : !fpq.tensor<?x32xf32, int8>,
// CHECK-NOT: linalg.contract
func.func @gathered_experts(%x: tensor<?x32xf32>, %w: !experts, %ids: tensor<?xi64>,
                            %c: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %q = fpq.quantize %x : tensor<?x32xf32> -> !rows
  %rows = fpq.dequantize %q : !rows -> tensor<?x32xf32>
  %chosen = fpq.gather %w[%ids] : !experts, tensor<?xi64> -> tensor<?x8x32xf32>
  %y = linalg.contract indexing_maps = [affine_map<(t, n, k) -> (t, k)>,
                                        affine_map<(t, n, k) -> (t, n, k)>,
                                        affine_map<(t, n, k) -> (t, n)>]
      ins(%rows, %chosen : tensor<?x32xf32>, tensor<?x8x32xf32>)
      outs(%c : tensor<?x8xf32>) -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}
