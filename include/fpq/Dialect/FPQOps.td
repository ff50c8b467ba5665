//===- FPQOps.td - Ops of the fpq dialect ------------------*- tablegen -*-===//

#ifndef FPQ_DIALECT_FPQOPS_TD
#define FPQ_DIALECT_FPQOPS_TD

include "fpq/Dialect/FPQInterfaces.td"
include "fpq/Dialect/FPQTypes.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class FPQ_Op<string mnemonic, list<Trait> traits = []>
    : Op<FPQ_Dialect, mnemonic, traits>;

def FPQ_FloatTensor : RankedTensorOf<[F32, BF16, F16]>;

def FPQ_PlainTensor : ConfinedType<FPQ_QuantizedTensorType,
    [CPred<"!::llvm::cast<QuantizedTensorType>($_self).getPacking()">],
    "quantized tensor in the plain layout", FPQ_QuantizedTensorType.cppType>;

def FPQ_Indices : RankedTensorOf<[AnySignlessInteger, Index]>;

def FPQ_ConstantOp : FPQ_Op<"constant", [ConstantLike, Pure]> {
  let summary = "A quantized tensor that is known at compile time";
  let description = [{
    Holds the tensor's parts, in the order of `fpq.disassemble`. Folding writes
    them as resource blobs.

    ```mlir
    %w = fpq.constant [dense_resource<data> : tensor<8x32xi8>,
                       dense_resource<scales> : tensor<8x2xi8>]
        : !fpq.tensor<8x64xf32, mxfp4>
    ```

    - (C1) The shape is static.
    - (C2) Each part has the type that the layout gives it.
    - (C3) A part's blob, unless it is elided, has that type's size.
  }];
  let arguments = (ins
    TypedArrayAttrBase<ElementsAttr, "array of dense parts">:$parts);
  let results = (outs FPQ_QuantizedTensorType:$result);
  let assemblyFormat = "$parts attr-dict `:` qualified(type($result))";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def FPQ_QuantizeOp : FPQ_Op<"quantize", [Pure, AttrSizedOperandSegments]> {
  let summary = "Encodes a float tensor";
  let description = [{
    Chooses a scale for each block, divides the block by that scale as it is
    stored, and rounds each element to a code, saturating. A block that holds a
    NaN or an infinity gets a NaN scale. Constant operands fold.

    `scale_rule` is one of [the scale rules](../formats.md#scale-rules). `scale`
    gives the outermost scales in place of choosing them: the global ones if the
    scheme has any, or else the blocks'.

    `rounding` is `nearest`, with ties to even, or `stochastic`. An element's
    noise then depends only on `seed` and on `offset` plus its row-major index,
    so a caller that advances `offset` gets new noise. Either enum may be written
    as the string that names its case.

    ```mlir
    %q = fpq.quantize %x {scale_rule = #fpq.scale_rule<rceil>, rounding = "stochastic", seed = 7}
        : tensor<8x64xf32> -> !fpq.tensor<8x64xf32, mxfp4>
    %r = fpq.quantize %x scale(%g : tensor<f32>)
        : tensor<8x64xf32> -> !fpq.tensor<8x64xf32, nvfp4>
    ```

    - (C1) The result stands for the input's type.
    - (C2) The scale rule fits the scheme.
    - (C3) Only stochastic rounding has a seed or an offset.
    - (C4) `scale` has the type of the part that it gives, or rank 0 to give one
      value for all. It leaves a scale rule something to choose, and the scales
      are not nested.
  }];
  let arguments = (ins FPQ_FloatTensor:$input,
                       Optional<AnyRankedTensor>:$scale,
                       Optional<I64>:$offset,
                       OptionalAttr<FPQ_EnumOrNameAttr<FPQ_ScaleRuleAttr>>:$scale_rule,
                       OptionalAttr<FPQ_EnumOrNameAttr<FPQ_RoundingAttr>>:$rounding,
                       OptionalAttr<I64Attr>:$seed);
  let results = (outs FPQ_PlainTensor:$result);
  let assemblyFormat = [{
    $input (`scale` `(` $scale^ `:` type($scale) `)`)? (`offset` `(` $offset^ `)`)?
    attr-dict `:` type($input) `->` qualified(type($result))
  }];
  let builders = [
    OpBuilder<(ins "QuantizedTensorType":$type, "Value":$input,
                   CArg<"const QuantizeOptions &", "{}">:$options)>
  ];
  let extraClassDeclaration = [{
    /// Returns what the attributes say, without the operands.
    QuantizeOptions getOptions();
    /// Returns whether `scale` is there, and gives the blocks' scales.
    bool hasGivenBlockScales() {
      return getScale() && !getType().getScheme().hasGlobalScale();
    }
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def FPQ_DequantizeOp : FPQ_Op<"dequantize", [Pure]> {
  let summary = "Decodes a quantized tensor";
  let description = [{
    Decodes each element to f32, and rounds that once to the result's type. A
    constant folds only up to 16384 elements, so that weights stay small.

    ```mlir
    %x = fpq.dequantize %q : !fpq.tensor<8x64xf32, mxfp4> -> tensor<8x64xf32>
    ```

    - (C1) The result has the input's shape.
  }];
  let arguments = (ins FPQ_QuantizedTensorType:$input);
  let results = (outs FPQ_FloatTensor:$result);
  let assemblyFormat = [{
    $input attr-dict `:` qualified(type($input)) `->` type($result)
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

class FPQ_ProductOp<string mnemonic> : FPQ_Op<mnemonic, [
    Pure, DestinationStyleOpInterface, AllTypesMatch<["init", "result"]>,
    DeclareOpInterfaceMethods<FPQ_ProductOpInterface>]> {
  dag factors = (ins AnyTypeOf<[FPQ_FloatTensor, FPQ_PlainTensor]>:$lhs,
                     AnyTypeOf<[FPQ_FloatTensor, FPQ_QuantizedTensorType]>:$rhs);
  let results = (outs FPQ_FloatTensor:$result);
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getInitMutable(); }
  }];
  let hasCanonicalizeMethod = 1;
  let hasVerifier = 1;
}

def FPQ_MatmulOp : FPQ_ProductOp<"matmul"> {
  let summary = "Multiplies by a transposed weight";
  let description = [{
    `result[..., m, n] = init[..., m, n] + sum(lhs[..., m, k] * rhs[n, k])`.

    Either operand may be float or quantized, and their blocks need not agree.
    Decoded f32 values are used unrounded, summed in f32 in an order that does
    not change from run to run, and rounded once to the result's type.

    ```mlir
    %y = fpq.matmul ins(%a, %w : tensor<?x64xf32>, !fpq.tensor<8x64xf32, mxfp4>)
                    outs(%c : tensor<?x8xf32>) -> tensor<?x8xf32>
    ```

    - (C1) `lhs` is [..., M, K], and `init` has its rank.
    - (C2) `rhs` is [N, K], or has the rank of `lhs` and a matrix for each
      leading index.
    - (C3) The operands agree on M, N, K and the leading sizes. Dynamic sizes
      are checked at run time.
  }];
  let arguments = !con(factors, (ins FPQ_FloatTensor:$init));
  let assemblyFormat = [{
    attr-dict `ins` `(` $lhs `,` $rhs `:` type($lhs) `,` type($rhs) `)`
    `outs` `(` $init `:` type($init) `)` `->` type($result)
  }];
}

def FPQ_GroupedMatmulOp : FPQ_ProductOp<"grouped_matmul"> {
  let summary = "Multiplies each group of rows by its own expert";
  let description = [{
    The first `group_sizes[0]` rows are multiplied by `rhs[0]` as in
    `fpq.matmul`, the next `group_sizes[1]` by `rhs[1]`, and so on. The weights
    of an empty group are not read.

    ```mlir
    %y = fpq.grouped_matmul
        ins(%a, %w, %sizes : tensor<?x64xf32>, !fpq.tensor<32x8x64xf32, mxfp4>, tensor<32xi32>)
        outs(%c : tensor<?x8xf32>) -> tensor<?x8xf32>
    ```

    - (C1) `lhs` is [M, K], `rhs` is [E, N, K], `group_sizes` is [E] and `init`
      is [M, N].
    - (C2) The operands agree on those. Dynamic sizes are checked at run time.
    - (C3) No group size is negative, and they sum to M. This is checked at run
      time.
  }];
  let arguments = !con(factors, (ins FPQ_Indices:$group_sizes,
                                     FPQ_FloatTensor:$init));
  let assemblyFormat = [{
    attr-dict `ins` `(` $lhs `,` $rhs `,` $group_sizes `:` type($lhs) `,`
    type($rhs) `,` type($group_sizes) `)`
    `outs` `(` $init `:` type($init) `)` `->` type($result)
  }];
}

def FPQ_AttentionOp : FPQ_Op<"attention", [
    Pure, AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<ReifyRankedShapedTypeOpInterface, ["reifyResultShapes"]>]> {
  let summary = "Scaled dot-product attention, over float or quantized keys and values";
  let description = [{
    `softmax(scale * query key^T + mask) value`, for each head. With H heads of
    queries and Hkv of keys, query head `h` reads key head `h / (H / Hkv)`.

    | Clause | Meaning |
    |---|---|
    | `scale` | By default `1 / sqrt(D)` |
    | `soft_cap c` | A scaled score `x` becomes `c * tanh(x / c)`, before the mask is added |
    | `mask` | Added to the scores. A score of minus infinity is masked |
    | `causal(offset)` | Query `t` sees key `s` only if `s <= t + offset`. The offset is signed. With a cache it is the first query's position |
    | `window w` | It also needs `s > t + offset - w` |
    | `sinks` | One more score for each head, which joins the softmax and has no value |
    | `nan_if_all_masked` | A query that sees no key gives NaN, as a plain softmax does. By default it gives zeros, as PyTorch's attention does |

    The arithmetic is f32, on the decoded operands, and is rounded once to the
    result's type. It has an [error bound](../attention.md#accuracy).

    ```mlir
    %y = fpq.attention %q, %k, %v causal(%position) window 128
        : tensor<9x?x64xf32>, !fpq.tensor<3x?x64xf32, int8>, tensor<3x?x64xf16>
        -> tensor<9x?x64xf32>
    ```

    - (C1) `query` is [..., H, T, D], `key` is [..., Hkv, S, D], `value` is
      [..., Hkv, S, Dv], and the result is [..., H, T, Dv].
    - (C2) `mask` is [..., H, T, S], where any static size but the last may be 1,
      to broadcast. `sinks` is [H].
    - (C3) The operands agree on those. Dynamic sizes are checked at run time.
    - (C4) Hkv divides H. This too is checked at run time if it is dynamic.
    - (C5) A window is 1 to 2^48, and needs a causal offset.
    - (C6) A soft cap is positive and finite.
  }];
  let arguments = (ins FPQ_FloatTensor:$query,
                       AnyTypeOf<[FPQ_FloatTensor, FPQ_PlainTensor]>:$key,
                       AnyTypeOf<[FPQ_FloatTensor, FPQ_PlainTensor]>:$value,
                       Optional<F32>:$scale,
                       Optional<FPQ_FloatTensor>:$mask,
                       Optional<FPQ_FloatTensor>:$sinks,
                       Optional<Index>:$causal_offset,
                       OptionalAttr<I64Attr>:$window,
                       OptionalAttr<F32Attr>:$soft_cap,
                       UnitAttr:$nan_if_all_masked);
  let results = (outs FPQ_FloatTensor:$result);
  let assemblyFormat = [{
    $query `,` $key `,` $value
    oilist(`scale` `(` $scale `)` | `soft_cap` $soft_cap
         | `mask` `(` $mask `:` type($mask) `)`
         | `causal` `(` $causal_offset `)` | `window` $window
         | `sinks` `(` $sinks `:` type($sinks) `)`
         | `nan_if_all_masked` $nan_if_all_masked)
    attr-dict `:` type($query) `,` type($key) `,` type($value) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// Returns the dimensions that must agree.
    SmallVector<SharedSize> getSharedSizes();
  }];
  let hasCanonicalizeMethod = 1;
  let hasVerifier = 1;
}

def FPQ_GatherOp : FPQ_Op<"gather", [Pure]> {
  let summary = "Decodes chosen rows of a quantized table";
  let description = [{
    `result[i..., j...]` is `table[indices[i...], j...]`, as `fpq.dequantize`
    gives it. Where a matmul has the same constant as its weight, the CPU
    lowering stores it once.

    ```mlir
    %x = fpq.gather %table[%tokens]
        : !fpq.tensor<50257x768xf32, mxfp4>, tensor<1x?xi64> -> tensor<1x?x768xf32>
    ```

    - (C1) The table has rank 2 or more.
    - (C2) The result has the sizes of the indices, then those of a row.
    - (C3) Each index is that of a row. This is checked at run time.
  }];
  let arguments = (ins FPQ_QuantizedTensorType:$table, FPQ_Indices:$indices);
  let results = (outs FPQ_FloatTensor:$result);
  let assemblyFormat = [{
    $table `[` $indices `]` attr-dict `:` qualified(type($table)) `,`
    type($indices) `->` type($result)
  }];
  let hasVerifier = 1;
}

def FPQ_PatchesOp : FPQ_Op<"patches", [Pure]> {
  let summary = "Gives each window of a convolution as a row";
  let description = [{
    An `fpq.matmul` of the result is a convolution. The input has its channels last,
    and each attribute has an entry for every other dimension. The row at
    `position` joins, for each `tap` of the window in row-major order, the channels at
    `position * stride + tap * dilation - padding`. Outside the input they are zeros.
    The result's dynamic sizes are operands.

    On a CPU the result is not stored: a matmul gathers it as it lays out its rows.

    ```mlir
    %rows = fpq.patches %x(%n) window [1, 3, 3] strides [1, 2, 2] dilations [1, 1, 1]
        padding [0, 1, 1] : tensor<?x56x56x64xf32> -> tensor<?x28x28x576xf32>
    ```

    - (C1) The result has the input's element type and rank, which is 2 or more.
    - (C2) There is an operand for each of its dynamic sizes.
    - (C3) Each attribute has one entry less than that rank. A padding is 0 to 2^31,
      and the others are 1 to 2^31.
    - (C4) The channels are static, and a row has the window's taps times as many.
  }];
  let arguments = (ins FPQ_FloatTensor:$input, Variadic<Index>:$sizes,
                       DenseI64ArrayAttr:$window, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$dilations, DenseI64ArrayAttr:$padding);
  let results = (outs FPQ_FloatTensor:$result);
  let assemblyFormat = [{
    $input (`(` $sizes^ `)`)? `window` $window `strides` $strides
    `dilations` $dilations `padding` $padding attr-dict `:` type($input) `->` type($result)
  }];
  let extraClassDeclaration = [{
    SmallVector<OpFoldResult> getMixedSizes();
  }];
  let hasCanonicalizer = 1;
  let hasVerifier = 1;
}

def FPQ_HadamardOp : FPQ_Op<"hadamard",
    [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Rotates runs of a float tensor, to spread their outliers";
  let description = [{
    Multiplies each run of `size` elements of a row, on the right, by
    `diag(signs) * H / sqrt(size)`, where `H` is Sylvester's Hadamard matrix.
    That is orthogonal, so rotating both operands of a matmul keeps its result.

    The arithmetic is f32: the signs, butterflies of distance 1, 2, 4 and so on,
    the rounded `1 / sqrt(size)`, and one rounding to the result's type. A
    constant folds.

    ```mlir
    %y = fpq.hadamard %x size 4 signs [1, -1, -1, 1] : tensor<8x64xf32>
    ```

    - (C1) `size` is a power of two, up to 65536.
    - (C2) It divides the last dimension. A dynamic one is checked at run time.
    - (C3) `signs`, if present, has `size` entries, each 1 or -1.
  }];
  let arguments = (ins FPQ_FloatTensor:$input, I64Attr:$size,
                       OptionalAttr<DenseI8ArrayAttr>:$signs);
  let results = (outs FPQ_FloatTensor:$result);
  let assemblyFormat = [{
    $input `size` $size (`signs` $signs^)? attr-dict `:` type($input)
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def FPQ_SliceOp : FPQ_Op<"slice", [Pure, AttrSizedOperandSegments]> {
  let summary = "Takes whole blocks out of a quantized tensor";
  let description = [{
    As `tensor.extract_slice`, with offsets and sizes. No value changes, and a
    constant folds.

    ```mlir
    %s = fpq.slice %q[%row, 32] [4, 64]
        : !fpq.tensor<8x128xf32, mxfp4> -> !fpq.tensor<4x64xf32, mxfp4>
    ```

    - (C1) The result has the given sizes, and the input's scheme and type.
    - (C2) The scales are not nested: those run across rows.
    - (C3) The slice lies within the input. It starts on a block and a byte, and
      ends on one or where the input does. A `*` block may be cut anywhere.
      Dynamic values are checked at run time.
  }];
  let arguments = (ins FPQ_PlainTensor:$input,
                       Variadic<Index>:$offsets, Variadic<Index>:$sizes,
                       DenseI64ArrayAttr:$static_offsets,
                       DenseI64ArrayAttr:$static_sizes);
  let results = (outs FPQ_PlainTensor:$result);
  let assemblyFormat = [{
    $input `` custom<DynamicIndexList>($offsets, $static_offsets)
    custom<DynamicIndexList>($sizes, $static_sizes)
    attr-dict `:` qualified(type($input)) `->` qualified(type($result))
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def FPQ_InsertSliceOp : FPQ_Op<"insert_slice",
    [Pure, AllTypesMatch<["dest", "result"]>]> {
  let summary = "Writes whole blocks into a quantized tensor";
  let description = [{
    As `tensor.insert_slice`, with the sizes of `source`. No value changes. Once
    bufferized it writes in place, so it can append to a key-value cache.

    ```mlir
    %new = fpq.insert_slice %keys into %cache[0, %position, 0]
        : !fpq.tensor<3x?x64xf32, int8> into !fpq.tensor<3x4096x64xf32, int8>
    ```

    - (C1) Both tensors have the same rank, scheme and float type.
    - (C2) The scales are not nested: those run across rows.
    - (C3) `source` covers a slice that `fpq.slice` could take from `dest`.
    - (C4) A scale that covers more than that slice, as a global one does, is the
      same in both tensors. Give it to `fpq.quantize` as its `scale`. This is
      checked at run time.
  }];
  let arguments = (ins FPQ_PlainTensor:$source, FPQ_PlainTensor:$dest,
                       Variadic<Index>:$offsets,
                       DenseI64ArrayAttr:$static_offsets);
  let results = (outs FPQ_PlainTensor:$result);
  let assemblyFormat = [{
    $source `into` $dest `` custom<DynamicIndexList>($offsets, $static_offsets)
    attr-dict `:` qualified(type($source)) `into` qualified(type($dest))
  }];
  let hasVerifier = 1;
}

def FPQ_ReshapeOp : FPQ_Op<"reshape", [Pure]> {
  let summary = "Gives a quantized tensor another shape, keeping its blocks";
  let description = [{
    The elements keep their row-major order and their values, and a constant
    folds. The result's dynamic sizes are operands.

    ```mlir
    %r = fpq.reshape %q(%m)
        : !fpq.tensor<?x4x64xf32, mxfp4> -> !fpq.tensor<?x256xf32, mxfp4>
    ```

    - (C1) The result has the input's scheme, type and number of elements.
    - (C2) There is an operand for each of its dynamic sizes.
    - (C3) The last dimensions, as many as the scales depend on, keep their
      sizes. Or blocks lie within rows, and rows old and new are whole blocks
      and bytes. Dynamic sizes are checked at run time.
  }];
  let arguments = (ins FPQ_PlainTensor:$input, Variadic<Index>:$sizes);
  let results = (outs FPQ_PlainTensor:$result);
  let assemblyFormat = [{
    $input (`(` $sizes^ `)`)? attr-dict `:` qualified(type($input)) `->`
    qualified(type($result))
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def FPQ_AssembleOp : FPQ_Op<"assemble", [Pure]> {
  let summary = "Makes a quantized tensor of its stored parts";
  let description = [{
    The inverse of `fpq.disassemble`. Rows are padded, so a dynamic last
    dimension's size follows the parts. Padding never affects a result.

    ```mlir
    %q = fpq.assemble %data, %scales
        : tensor<8x32xi8>, tensor<8x2xi8> -> !fpq.tensor<8x64xf32, mxfp4>
    %r = fpq.assemble %data, %scales, %k
        : tensor<8x?xi8>, tensor<8x?xi8>, index -> !fpq.tensor<8x?xf32, mxfp4>
    ```

    - (C1) Each operand has the type that the layout gives it. Dynamic sizes are
      checked at run time.
  }];
  let arguments = (ins Variadic<AnyTypeOf<[AnyRankedTensor, Index]>>:$storage);
  let results = (outs FPQ_QuantizedTensorType:$result);
  let assemblyFormat = [{
    $storage attr-dict `:` type($storage) `->` qualified(type($result))
  }];
  let extraClassDeclaration = [{
    OperandRange getParts() {
      return getStorage().drop_back(getType().getExplicitDims().size());
    }
    OperandRange getExplicitSizes() {
      return getStorage().take_back(getType().getExplicitDims().size());
    }
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def FPQ_DisassembleOp : FPQ_Op<"disassemble", [Pure]> {
  let summary = "Gives the arrays that store a quantized tensor";
  let description = [{
    The results are the data, the scales, the zero points and the outer scales,
    as far as the scheme has them: see [the layout](../formats.md#layout).

    ```mlir
    %data, %scales = fpq.disassemble %q
        : !fpq.tensor<8x64xf32, mxfp4> -> tensor<8x32xi8>, tensor<8x2xi8>
    ```

    - (C1) Each result has the type that the layout gives it.
  }];
  let arguments = (ins FPQ_QuantizedTensorType:$input);
  let results = (outs Variadic<AnyRankedTensor>:$parts);
  let assemblyFormat = [{
    $input attr-dict `:` qualified(type($input)) `->` type($parts)
  }];
  let builders = [
    OpBuilder<(ins "Value":$input), [{
      build($_builder, $_state,
            ::llvm::cast<QuantizedTensorType>(input.getType()).getPartTypes(),
            input);
    }]>
  ];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def FPQ_DimOp : FPQ_Op<"dim", [Pure]> {
  let summary = "Gives one logical size of a quantized tensor";
  let description = [{
    As `tensor.dim`, which takes only builtin types.

    ```mlir
    %m = fpq.dim %q, %c0 : !fpq.tensor<?x64xf32, mxfp4>
    ```

    - (C1) A constant index is less than the rank. Any other is checked at run
      time.
  }];
  let arguments = (ins FPQ_QuantizedTensorType:$input, Index:$index);
  let results = (outs Index:$result);
  let assemblyFormat = "$input `,` $index attr-dict `:` qualified(type($input))";
  let hasCanonicalizeMethod = 1;
  let hasFolder = 1;
  let hasVerifier = 1;
}

def FPQ_PackOp : FPQ_Op<"pack", [Pure]> {
  let summary = "Rearranges a weight into a target's layout";
  let description = [{
    The result has the same values. A target inserts this op, and it folds for a
    constant.

    ```mlir
    %p = fpq.pack %w : !fpq.tensor<8x64xf32, mxfp4>
        -> !fpq.tensor<8x64xf32, mxfp4, packed<columns = 32, word = 32, step = 32>>
    ```

    - (C1) The result's type is the input's with a packed layout, and with any
      nested scales decoded.
  }];
  let arguments = (ins FPQ_PlainTensor:$input);
  let results = (outs FPQ_QuantizedTensorType:$result);
  let assemblyFormat = [{
    $input attr-dict `:` qualified(type($input)) `->` qualified(type($result))
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def FPQ_AssertOp : FPQ_Op<"assert", [MemoryEffects<[MemWrite]>]> {
  let summary = "A `cf.assert` that also reports sizes";
  let description = [{
    Fails at run time unless `condition` holds. The error is `message`, and then
    `detail` with one of `values` in place of each `{}`. The lowerings make this
    op. Where fpq's runtime is not there to print the values, as on a GPU, it
    becomes a `cf.assert` of `message`.

    ```mlir
    fpq.assert %same, "the operands disagree on K", "{} and {}"(%k0, %k1)
    ```

    - (C1) `detail` has one `{}` for each of `values`.
  }];
  let arguments = (ins I1:$condition, StrAttr:$message, StrAttr:$detail,
                       Variadic<Index>:$values);
  let assemblyFormat = [{
    $condition `,` $message `,` $detail `` `(` $values `)` attr-dict
  }];
  let hasCanonicalizeMethod = 1;
  let hasVerifier = 1;
}

def FPQ_MultiprocessorsOp : FPQ_Op<"multiprocessors", [Pure]> {
  let summary = "The number of the GPU's multiprocessors";
  let description = [{
    A GPU's lowering makes this op, to cut work up for the card that runs it. Where
    fpq's runtime is not there to ask the driver, as in IREE, the result is `usual`.

    ```mlir
    %count = fpq.multiprocessors usual 132
    ```
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$usual);
  let results = (outs Index:$count);
  let assemblyFormat = "`usual` $usual attr-dict";
}

def FPQ_LaunchOp : FPQ_Op<"launch", [
    AttrSizedOperandSegments, DestinationStyleOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel once for each tile";
  let description = [{
    Calls `kernel(inputs..., outputs..., tile, scratch)` for each tile below
    `tiles`, in any order and perhaps at once. `scratch` points to
    `scratch_bytes` that the call has to itself. On a GPU a tile is a thread block,
    and its scratch is shared memory. A target's lowering makes this op, on
    tensors or on buffers. A buffer that may not start on a multiple of
    `alignment` bytes is copied.

    ```mlir
    %y = fpq.launch @kernel tiles(%n) scratch(4096)
        ins(%a, %m : tensor<?x64xf32>, index)
        outs(%c : tensor<?x8xf32>) -> tensor<?x8xf32>
    ```

    - (C1) Each parameter has its operand's type, or is a pointer to the
      operand's elements in row-major order.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Index:$tiles,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$scratch_bytes,
                       Variadic<AnyType>:$inputs,
                       Variadic<AnyShaped>:$outputs,
                       DefaultValuedOptionalAttr<I64Attr, "1">:$alignment);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let assemblyFormat = [{
    $kernel `tiles` `(` $tiles `)` `scratch` `(` $scratch_bytes `)` attr-dict
    (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    `outs` `(` $outputs `:` type($outputs) `)` (`->` type($results)^)?
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getOutputsMutable(); }
    /// Returns the inputs, then the outputs.
    OperandRange getKernelOperands() { return getOperands().drop_front(); }
  }];
}

#endif // FPQ_DIALECT_FPQOPS_TD
