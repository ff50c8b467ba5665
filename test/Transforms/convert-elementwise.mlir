// RUN: fpq-opt %s --fpq-convert-elementwise | FileCheck %s --check-prefixes=CHECK,ALL
// RUN: fpq-opt %s --fpq-convert-elementwise=only-unsafe | FileCheck %s --check-prefixes=CHECK,UNSAFE

// CHECK-LABEL: func @division
// CHECK: arith.remsi %{{.*}} : i32
// ALL: arith.addi %{{.*}} : i32
// UNSAFE: arith.addi %{{.*}} : tensor<4xi32>
func.func @division(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
  %0 = arith.remsi %x, %y : tensor<4xi32>
  %1 = arith.addi %0, %y : tensor<4xi32>
  return %1 : tensor<4xi32>
}

// CHECK-LABEL: func @dynamic
// CHECK: arith.subi %{{.*}} : i32
func.func @dynamic(%x: tensor<?xi32>) -> tensor<?xi32> {
  %0 = arith.subi %x, %x : tensor<?xi32>
  return %0 : tensor<?xi32>
}

// CHECK-LABEL: func @negative_choice
// CHECK-NEXT: arith.select %{{.*}} : tensor<?xi32>
func.func @negative_choice(%c: i1, %x: tensor<?xi32>, %y: tensor<?xi32>) -> tensor<?xi32> {
  %0 = arith.select %c, %x, %y : tensor<?xi32>
  return %0 : tensor<?xi32>
}
