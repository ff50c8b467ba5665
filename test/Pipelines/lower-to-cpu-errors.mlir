// RUN: split-file %s %t
// RUN: not fpq-opt %t/narrow.mlir --fpq-lower-to-cpu 2>&1 | FileCheck %s --check-prefix=NARROW
// RUN: not fpq-opt %t/unknown.mlir --allow-unregistered-dialect --fpq-lower-to-cpu 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// NARROW: narrow.mlir:2:8: error: 'arith.truncf' of the arith dialect, {{.*}}f8E4M3FN
// UNKNOWN: unknown.mlir:2:8: error: 'tm_tensor.sort' of the tm_tensor dialect has no lowering

//--- narrow.mlir
func.func @main(%x: f32) -> f32 {
  %0 = arith.truncf %x : f32 to f8E4M3FN
  %1 = arith.extf %0 : f8E4M3FN to f32
  return %1 : f32
}

//--- unknown.mlir
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "tm_tensor.sort"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
