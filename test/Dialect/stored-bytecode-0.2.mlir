// What release 0.2 added to the bytecode must keep opening. This file's IR is what
// Inputs/release-0.2.mlirbc was written from; never regenerate that file.

// RUN: fpq-opt %s -o %t.text
// RUN: fpq-opt %S/Inputs/release-0.2.mlirbc -o %t.stored
// RUN: diff %t.text %t.stored

!cache = !fpq.tensor<2x?x64xf32, int8>

func.func private @schemes(!fpq.tensor<2x256xf32, q4_k>, !fpq.tensor<2x256xf32, q6_k>,
                           !fpq.tensor<2x32xf32, iq4_nl>,
                           !fpq.tensor<2x32xf32, <ui4, block = [32], scale = f16, offset = f16>>)
    attributes {scheme = #fpq.scheme<nvfp4>}

func.func @attention(%q: tensor<6x?x64xf32>, %x: tensor<2x?x64xf32>, %cache: !cache,
                     %mask: tensor<1x1x?xf16>, %sinks: tensor<6xf32>, %scale: f32, %i: index)
    -> tensor<6x?x64xbf16> {
  %new = fpq.quantize %x {scale_rule = #fpq.scale_rule<mse>} : tensor<2x?x64xf32> -> !cache
  %k = fpq.insert_slice %new into %cache[0, %i, 0] : !cache into !cache
  %y = fpq.attention %q, %k, %k causal(%i) window 4 scale(%scale) soft_cap 30.0
      mask(%mask : tensor<1x1x?xf16>) sinks(%sinks : tensor<6xf32>) nan_if_all_masked
      : tensor<6x?x64xf32>, !cache, !cache -> tensor<6x?x64xbf16>
  return %y : tensor<6x?x64xbf16>
}

func.func @patches(%x: tensor<?x8x4xf32>, %n: index) -> tensor<?x4x12xf32> {
  %rows = fpq.patches %x(%n) window [1, 3] strides [1, 2] dilations [1, 1] padding [0, 1]
      : tensor<?x8x4xf32> -> tensor<?x4x12xf32>
  return %rows : tensor<?x4x12xf32>
}
