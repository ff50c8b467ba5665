// RUN: fpq-opt %s --fpq-quantize=weights=mxfp4 -o /dev/null 2>&1 | FileCheck %s --match-full-lines --implicit-check-not={{.}}
// RUN: fpq-opt %s --fpq-quantize="weights=mxfp4 embeddings=true" -o /dev/null 2>&1 | FileCheck %s --check-prefix=TABLE
// RUN: fpq-opt --version | FileCheck %s --check-prefix=VERSION
// RUN: fpq-opt --help | FileCheck %s --check-prefix=HELP

// VERSION: fpq {{[0-9]+\.[0-9]+\.[0-9]+}}
// HELP: Schemes: mxfp4, {{.*}}nvfp4

// Each remark is one line, and the layers share one.
// CHECK: {{.*}}: remark: main#0 64x64 layers.0: quantized to mxfp4 (and 3 more like it)
// CHECK-NEXT: {{.*}}: remark: quantized 4 of 4 matmuls: 131072 bytes of weights became 74240 bytes, 18.12 bits per weight
// CHECK-NEXT: {{.*}}: remark: 65536 bytes (88%) stay in table : tensor<256x64xf32>, since main#lookup0 is left alone: embeddings=true is not given

// TABLE: remark: main#lookup0 256x64 table: quantized to mxfp4
// TABLE-NEXT: remark: quantized 4 of 4 matmuls, 1 of 1 lookups: 131072 bytes of weights became 17408 bytes, 4.25 bits per weight
// TABLE-NOT: remark
!x = tensor<3x64xf32>
!w = tensor<64x64xf32>
func.func @main(%ids: tensor<3xindex>, %c: !x) -> !x {
  %table = arith.constant dense<0.5> : tensor<256x64xf32> loc("table")
  %x = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<3xindex>) outs(%c : !x) {
  ^bb0(%row: index, %unused: f32):
    %column = linalg.index 1 : index
    %value = tensor.extract %table[%row, %column] : tensor<256x64xf32>
    linalg.yield %value : f32
  } -> !x
  %w0 = arith.constant dense<1.0> : !w loc("layers.0")
  %y0 = linalg.matmul ins(%x, %w0 : !x, !w) outs(%c : !x) -> !x
  %w1 = arith.constant dense<2.0> : !w loc("layers.1")
  %y1 = linalg.matmul ins(%y0, %w1 : !x, !w) outs(%c : !x) -> !x
  %w2 = arith.constant dense<3.0> : !w loc("layers.2")
  %y2 = linalg.matmul ins(%y1, %w2 : !x, !w) outs(%c : !x) -> !x
  %w3 = arith.constant dense<4.0> : !w loc("layers.3")
  %y3 = linalg.matmul ins(%y2, %w3 : !x, !w) outs(%c : !x) -> !x
  return %y3 : !x
}
