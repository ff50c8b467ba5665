// RUN: split-file %s %t
// RUN: fpq-opt %t/matmul.mlir --transform-preload-library=transform-library-paths=%docs/examples/tile.mlir --transform-interpreter | FileCheck %s
// RUN: not fpq-opt %t/blocks.mlir --transform-preload-library=transform-library-paths=%docs/examples/tile.mlir --transform-interpreter 2>&1 | FileCheck %s --check-prefix=BLOCKS
// RUN: not fpq-opt %t/rounding.mlir --transform-preload-library=transform-library-paths=%docs/examples/tile.mlir --transform-interpreter 2>&1 | FileCheck %s --check-prefix=ROUNDING
// RUN: fpq-opt %t/fuse.mlir --transform-interpreter --canonicalize | FileCheck %s --check-prefix=FUSE

//--- matmul.mlir
// CHECK-COUNT-3: scf.for
// CHECK: %[[W:.*]] = fpq.slice %arg1[%{{.*}}, %{{.*}}] [8, 64]
// CHECK: fpq.matmul ins(%{{.*}}, %[[W]] : tensor<4x64xf32>, !fpq.tensor<8x64xf32, mxfp4>)
func.func @f(%x: tensor<8x128xf32>, %w: !fpq.tensor<16x128xf32, mxfp4>, %c: tensor<8x16xf32>) -> tensor<8x16xf32> {
  %y = fpq.matmul ins(%x, %w : tensor<8x128xf32>, !fpq.tensor<16x128xf32, mxfp4>) outs(%c : tensor<8x16xf32>) -> tensor<8x16xf32>
  return %y : tensor<8x16xf32>
}

//--- blocks.mlir
// BLOCKS: error: 'fpq.matmul' op expected tiles that cut dimension 0 of {{.*}} at multiples of 16, but got 8
func.func @f(%x: tensor<8x128xf32>, %w: !fpq.tensor<32x128xf32, nvfp4_2d>, %c: tensor<8x32xf32>) -> tensor<8x32xf32> {
  %y = fpq.matmul ins(%x, %w : tensor<8x128xf32>, !fpq.tensor<32x128xf32, nvfp4_2d>) outs(%c : tensor<8x32xf32>) -> tensor<8x32xf32>
  return %y : tensor<8x32xf32>
}

//--- rounding.mlir
// ROUNDING: error: 'fpq.matmul' op cannot be tiled along K, since each partial sum would be rounded to 'bf16'
func.func @f(%x: tensor<8x128xf32>, %w: tensor<16x128xf32>, %c: tensor<8x16xbf16>) -> tensor<8x16xbf16> {
  %y = fpq.matmul ins(%x, %w : tensor<8x128xf32>, tensor<16x128xf32>) outs(%c : tensor<8x16xbf16>) -> tensor<8x16xbf16>
  return %y : tensor<8x16xbf16>
}

//--- fuse.mlir
// FUSE: scf.for
// FUSE: fpq.slice
// FUSE: fpq.dequantize {{.*}} -> tensor<2x32xf32>
// FUSE: linalg.exp
module attributes {transform.with_named_sequence} {
  func.func @f(%q: !fpq.tensor<8x64xf32, mxfp4>, %out: tensor<8x64xf32>) -> tensor<8x64xf32> {
    %x = fpq.dequantize %q : !fpq.tensor<8x64xf32, mxfp4> -> tensor<8x64xf32>
    %y = linalg.exp ins(%x : tensor<8x64xf32>) outs(%out : tensor<8x64xf32>) -> tensor<8x64xf32>
    return %y : tensor<8x64xf32>
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %op = transform.structured.match ops{["linalg.exp"]} in %root : (!transform.any_op) -> !transform.any_op
    %tile, %loops:2 = transform.structured.fuse %op tile_sizes [2, 32]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}
