// RUN: fpq-opt %s --fpq-guard-buffers --cse --canonicalize | FileCheck %s

// CHECK-LABEL: func @sizes_agree
// CHECK-SAME: {bufferization.writable = false}
// CHECK: fpq.assert %{{.*}}, "the operands of 'arith.addf' disagree on a size", "{} and {}"(
// CHECK-NOT: fpq.assert
func.func @sizes_agree(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %0 = arith.addf %x, %y : tensor<?xf32>
  %1 = arith.mulf %0, %y : tensor<?xf32>
  return %1 : tensor<?xf32>
}

// The column is a range, and the row is checked once for each token.
// CHECK-LABEL: func @lookup
// CHECK: linalg.generic {{.*}} iterator_types = ["parallel"]
// CHECK: fpq.assert %{{.*}}where dimension 0
// CHECK: linalg.yield
// CHECK: fpq.assert %{{.*}}where dimension 1
// CHECK: linalg.generic {{.*}} iterator_types = ["parallel", "parallel"]
// CHECK-NOT: assert
// CHECK: linalg.yield
func.func @lookup(%table: tensor<9x?xf32>, %tokens: tensor<4xi32>,
                  %out: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>,
                                        affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%tokens : tensor<4xi32>) outs(%out : tensor<4x8xf32>) {
  ^bb0(%token: i32, %old: f32):
    %row = arith.index_cast %token : i32 to index
    %column = linalg.index 1 : index
    %value = tensor.extract %table[%row, %column] : tensor<9x?xf32>
    linalg.yield %value : f32
  } -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// CHECK-LABEL: func @negative_static
// CHECK-NOT: assert
func.func @negative_static(%x: tensor<8xf32>, %k: tensor<3xf32>) -> f32 {
  %c3 = arith.constant 3 : index
  %0 = tensor.extract_slice %x[1][6][1] : tensor<8xf32> to tensor<6xf32>
  %1 = linalg.conv_1d ins(%x, %k : tensor<8xf32>, tensor<3xf32>)
                      outs(%0 : tensor<6xf32>) -> tensor<6xf32>
  %2 = tensor.extract %1[%c3] : tensor<6xf32>
  return %2 : f32
}
