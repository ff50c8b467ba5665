// RUN: fpq-opt %s --fpq-legalize --canonicalize | FileCheck %s

// CHECK-LABEL: func @diagonal
// CHECK: ^bb0(%[[NEW:.*]]: f32, %[[OLD:.*]]: f32):
// CHECK: arith.select %{{.*}}, %[[NEW]], %[[OLD]]
func.func @diagonal(%x: tensor<3xf32>, %y: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i)>],
                       iterator_types = ["parallel"]}
      ins(%x : tensor<3xf32>) outs(%y : tensor<3x3xf32>) {
  ^bb0(%new: f32, %old: f32):
    linalg.yield %new : f32
  } -> tensor<3x3xf32>
  return %0 : tensor<3x3xf32>
}

// CHECK-LABEL: func @crop
// CHECK: %[[REST:.*]] = tensor.extract_slice %{{.*}}[2] [4] [1]
// CHECK: tensor.pad %[[REST]] low[0] high[1]
func.func @crop(%x: tensor<6xf32>, %value: f32) -> tensor<5xf32> {
  %0 = tensor.pad %x low[-2] high[1] {
  ^bb0(%i: index):
    tensor.yield %value : f32
  } : tensor<6xf32> to tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: func @negative_whole_output
// CHECK-NOT: arith.select
func.func @negative_whole_output(%x: tensor<3xf32>, %y: tensor<3x?xf32>) -> tensor<3x?xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<3xf32>) outs(%y : tensor<3x?xf32>) {
  ^bb0(%new: f32, %old: f32):
    linalg.yield %new : f32
  } -> tensor<3x?xf32>
  return %0 : tensor<3x?xf32>
}
