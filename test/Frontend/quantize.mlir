// RUN: fpq-opt %s --split-input-file --fpq-quantize="weights=mxfp4 remarks=false" 2>&1 | FileCheck %s --implicit-check-not=remark
// RUN: fpq-opt %s --split-input-file --fpq-quantize="weights=mxfp4 activations=int8 scale-rule=ceil" | FileCheck %s --check-prefix=INT8

// Blocks run down the columns of a [K, N] weight, and the float copy goes.
// CHECK-LABEL: @weight_is_k_by_n
// CHECK-NEXT: %[[W:.*]] = fpq.constant [dense_resource<{{.*}}>{{.*}}] : !fpq.tensor<8x64xf32, mxfp4>
// CHECK-NEXT: fpq.matmul ins(%arg0, %[[W]] :
// CHECK-NEXT: return
func.func @weight_is_k_by_n(%x: tensor<?x64xf32>, %c: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %w = arith.constant dense<1.0> : tensor<64x8xf32>
  %y = linalg.matmul ins(%x, %w : tensor<?x64xf32>, tensor<64x8xf32>) outs(%c : tensor<?x8xf32>) -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// -----
// A broadcast weight is stored once, and the batch becomes more rows.
// CHECK-LABEL: @broadcast_weight
// CHECK-NEXT: %[[W:.*]] = fpq.constant {{.*}} : !fpq.tensor<96x64xbf16, mxfp4>
// CHECK-NEXT: fpq.matmul ins(%arg0, %[[W]] : tensor<?x8x64xbf16>,
// CHECK-NEXT: return
func.func @broadcast_weight(%x: tensor<?x8x64xbf16>, %c: tensor<?x8x96xf32>, %batch: index) -> tensor<?x8x96xf32> {
  %w = arith.constant dense<1.0> : tensor<96x64xbf16>
  %e0 = tensor.empty() : tensor<64x96xbf16>
  %wt = linalg.transpose ins(%w : tensor<96x64xbf16>) outs(%e0 : tensor<64x96xbf16>) permutation = [1, 0]
  %e1 = tensor.empty(%batch) : tensor<?x64x96xbf16>
  %wb = linalg.broadcast ins(%wt : tensor<64x96xbf16>) outs(%e1 : tensor<?x64x96xbf16>) dimensions = [0]
  %y = linalg.batch_matmul ins(%x, %wb : tensor<?x8x64xbf16>, tensor<?x64x96xbf16>) outs(%c : tensor<?x8x96xf32>) -> tensor<?x8x96xf32>
  return %y : tensor<?x8x96xf32>
}

// -----
// CHECK-LABEL: @shared_operands
// CHECK: %[[W:.*]] = fpq.constant
// CHECK-NOT: constant
// CHECK-COUNT-2: fpq.matmul ins(%arg0, %[[W]] :

// INT8-LABEL: @shared_operands
// INT8: %[[A:.*]] = fpq.quantize %arg0 : tensor<4x64xf32> -> !fpq.tensor<4x64xf32, int8>
// INT8-COUNT-2: fpq.matmul ins(%[[A]],
func.func @shared_operands(%x: tensor<4x64xf32>, %c: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %w = arith.constant dense<1.0> : tensor<64x8xf32>
  %y = linalg.matmul ins(%x, %w : tensor<4x64xf32>, tensor<64x8xf32>) outs(%c : tensor<4x8xf32>) -> tensor<4x8xf32>
  %z = linalg.matmul ins(%x, %w : tensor<4x64xf32>, tensor<64x8xf32>) outs(%y : tensor<4x8xf32>) -> tensor<4x8xf32>
  return %z : tensor<4x8xf32>
}

// -----
// CHECK-LABEL: @tied_table_stays
// CHECK-DAG: %[[TABLE:.*]] = arith.constant dense<1.000000e+00> : tensor<8x64xf32>
// CHECK-DAG: fpq.matmul
// CHECK: tensor.extract %[[TABLE]]
func.func @tied_table_stays(%x: tensor<64xf32>, %c: tensor<8xf32>, %i: index) -> (tensor<8xf32>, f32) {
  %w = arith.constant dense<1.0> : tensor<8x64xf32>
  %y = linalg.matvec ins(%w, %x : tensor<8x64xf32>, tensor<64xf32>) outs(%c : tensor<8xf32>) -> tensor<8xf32>
  %e = tensor.extract %w[%i, %i] : tensor<8x64xf32>
  return %y, %e : tensor<8xf32>, f32
}
