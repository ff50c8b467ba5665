// RUN: fpq-opt %s --fpq-quantize="weights=mxfp4 remarks=false" | FileCheck %s --check-prefix=FLOAT
// RUN: fpq-opt %s --fpq-quantize="weights=mxfp4 embeddings=true remarks=false" -o %t
// RUN: FileCheck %s --implicit-check-not="arith.constant dense" < %t
// RUN: fpq-opt %t --fpq-pack-weights | FileCheck %s --check-prefix=PACKED --implicit-check-not=fpq.constant

// FLOAT: tensor.extract

// CHECK: %[[TABLE:.*]] = fpq.constant
// CHECK: %[[ROWS:.*]] = fpq.gather %[[TABLE]][%arg0]
// CHECK: fpq.matmul ins(%[[ROWS]], %[[TABLE]] :

// PACKED: %[[TABLE:.*]] = fpq.constant {{.*}} packed<
// PACKED: %[[ROWS:.*]] = fpq.gather %[[TABLE]][%arg0]
// PACKED: fpq.matmul ins(%[[ROWS]], %[[TABLE]] :
func.func @tied(%tokens: tensor<3xi64>, %c: tensor<3x8xf32>) -> tensor<3x8xf32> {
  %table = arith.constant dense<0.5> : tensor<8x64xf32>
  %empty = tensor.empty() : tensor<3x64xf32>
  %rows = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%tokens : tensor<3xi64>) outs(%empty : tensor<3x64xf32>) {
  ^bb0(%token: i64, %unused: f32):
    %row = arith.index_cast %token : i64 to index
    %column = linalg.index 1 : index
    %value = tensor.extract %table[%row, %column] : tensor<8x64xf32>
    linalg.yield %value : f32
  } -> tensor<3x64xf32>
  %y = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
          affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%rows, %table : tensor<3x64xf32>, tensor<8x64xf32>)
      outs(%c : tensor<3x8xf32>) -> tensor<3x8xf32>
  return %y : tensor<3x8xf32>
}
