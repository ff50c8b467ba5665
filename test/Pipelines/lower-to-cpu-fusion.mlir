// RUN: fpq-opt %s --split-input-file --fpq-lower-to-cpu | FileCheck %s

// One launch lays the rows out. The other multiplies, and applies the bias, the
// activation and the cast.
// CHECK-LABEL: llvm.func @epilogue
// CHECK-COUNT-2: llvm.call @fpqParallelFor
// CHECK-NOT: llvm.call @fpqParallelFor
!y = tensor<4x8xf32>
func.func @epilogue(%x: tensor<4x64xf32>, %bias: tensor<8xf32>) -> tensor<4x8xbf16> {
  %w = fpq.constant [dense<1> : tensor<8x32xi8>, dense<127> : tensor<8x2xi8>] : !fpq.tensor<8x64xf32, mxfp4>
  %zero = arith.constant dense<0.0> : !y
  %y = fpq.matmul ins(%x, %w : tensor<4x64xf32>, !fpq.tensor<8x64xf32, mxfp4>) outs(%zero : !y) -> !y
  %rows = linalg.broadcast ins(%bias : tensor<8xf32>) outs(%zero : !y) dimensions = [0]
  %sum = arith.addf %y, %rows : !y
  %active = math.tanh %sum : !y
  %cast = arith.truncf %active : !y to tensor<4x8xbf16>
  return %cast : tensor<4x8xbf16>
}

// -----

// One launch quantizes the rows and lays them out, and one does both matmuls.
// CHECK-LABEL: llvm.func @shared_input
// CHECK-COUNT-2: llvm.call @fpqParallelFor
// CHECK-NOT: llvm.call @fpqParallelFor
!a = !fpq.tensor<4x64xf32, int8>
!w = !fpq.tensor<8x64xf32, mxfp4>
!y = tensor<4x8xf32>
func.func @shared_input(%x: tensor<4x64xf32>) -> (!y, !y) {
  %v = fpq.constant [dense<1> : tensor<8x32xi8>, dense<127> : tensor<8x2xi8>] : !w
  %w = fpq.constant [dense<2> : tensor<8x32xi8>, dense<127> : tensor<8x2xi8>] : !w
  %zero = arith.constant dense<0.0> : !y
  %a = fpq.quantize %x : tensor<4x64xf32> -> !a
  %b = fpq.quantize %x : tensor<4x64xf32> -> !a
  %y = fpq.matmul ins(%a, %v : !a, !w) outs(%zero : !y) -> !y
  %z = fpq.matmul ins(%b, %w : !a, !w) outs(%zero : !y) -> !y
  return %y, %z : !y, !y
}

// -----

// CHECK-LABEL: llvm.func @rotate_and_quantize
// CHECK: llvm.call @fpqParallelFor
// CHECK-NOT: llvm.call @fpqParallelFor
!q = !fpq.tensor<4x64xf32, mxfp4>
func.func @rotate_and_quantize(%x: tensor<4x64xf32>) -> !q {
  %r = fpq.hadamard %x size 4 signs [1, -1, -1, 1] : tensor<4x64xf32>
  %q = fpq.quantize %r : tensor<4x64xf32> -> !q
  return %q : !q
}
