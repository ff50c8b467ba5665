// What released versions wrote must keep opening. This file's IR is what
// Inputs/version1.mlirbc was written from; never regenerate that file.

// RUN: fpq-opt %s -o %t.text
// RUN: fpq-opt %S/Inputs/version1.mlirbc -o %t.stored
// RUN: diff %t.text %t.stored

!book = !fpq.tensor<?x?xf16, <!fpq.codebook<[-1.0, 0.25, 1.0]>, block = [2, *], scale = bf16>>

func.func @version1(%x: tensor<?x2xf32>, %c: tensor<?x1xf32>, %b: !book, %i: index)
    -> (tensor<?x1xf32>, tensor<?x?xf32>, index, !fpq.tensor<?x2xf32, mxfp8_e5m2>) {
  %w = fpq.constant [dense_resource<data> : tensor<1x8xi8>, dense<56> : tensor<1x1xi8>, dense<0.5> : tensor<f32>]
      : !fpq.tensor<1x2xf32, nvfp4>
  %a = fpq.quantize %x {scale_rule = "rceil"} : tensor<?x2xf32> -> !fpq.tensor<?x2xf32, mxfp8_e5m2>
  %y = fpq.matmul ins(%a, %w : !fpq.tensor<?x2xf32, mxfp8_e5m2>, !fpq.tensor<1x2xf32, nvfp4>)
                  outs(%c : tensor<?x1xf32>) -> tensor<?x1xf32>
  %d = fpq.dequantize %b : !book -> tensor<?x?xf32>
  %n = fpq.dim %b, %i : !book
  %parts:2 = fpq.disassemble %a : !fpq.tensor<?x2xf32, mxfp8_e5m2> -> tensor<?x32xi8>, tensor<?x1xi8>
  %r = fpq.assemble %parts#0, %parts#1 : tensor<?x32xi8>, tensor<?x1xi8> -> !fpq.tensor<?x2xf32, mxfp8_e5m2>
  return %y, %d, %n, %r : tensor<?x1xf32>, tensor<?x?xf32>, index, !fpq.tensor<?x2xf32, mxfp8_e5m2>
}

{-# dialect_resources: { builtin: { data: "0x010000002700000000000000" } } #-}
