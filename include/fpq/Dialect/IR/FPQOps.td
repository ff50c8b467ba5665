//===- FPQOps.td - Ops of the fpq dialect ------------------*- tablegen -*-===//

#ifndef FPQ_DIALECT_IR_FPQOPS_TD
#define FPQ_DIALECT_IR_FPQOPS_TD

include "fpq/Dialect/IR/FPQTypes.td"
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

def FPQ_QuantizeOp : FPQ_Op<"quantize", [Pure]> {
  let summary = "Encodes a float tensor";
  let description = [{
    Chooses a scale for each block, divides the block by that scale as it is
    stored, and rounds each element to the nearest code, ties to even,
    saturating. A block that holds a NaN or an infinity gets a NaN scale.

    `scale_rule` chooses E8M0 scales: `"floor"`, the default, `"ceil"`,
    `"rceil"` or `"even"`. A constant input folds.

    ```mlir
    %q = fpq.quantize %x {scale_rule = "rceil"}
        : tensor<8x64xf32> -> !fpq.tensor<8x64xf32, mxfp4>
    ```

    - (C1) The result stands for the input's type.
    - (C2) The scale rule is known, and fits the scale type.
  }];
  let arguments = (ins FPQ_FloatTensor:$input,
                       OptionalAttr<StrAttr>:$scale_rule);
  let results = (outs FPQ_PlainTensor:$result);
  let assemblyFormat = [{
    $input attr-dict `:` type($input) `->` qualified(type($result))
  }];
  let extraClassDeclaration = [{
    /// Returns the scale rule, or the default one.
    ScaleRule getRule();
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

def FPQ_MatmulOp : FPQ_Op<"matmul",
    [Pure, DestinationStyleOpInterface, AllTypesMatch<["init", "result"]>]> {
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
  let arguments = (ins
    AnyTypeOf<[FPQ_FloatTensor, FPQ_PlainTensor]>:$lhs,
    AnyTypeOf<[FPQ_FloatTensor, FPQ_QuantizedTensorType]>:$rhs,
    FPQ_FloatTensor:$init);
  let results = (outs FPQ_FloatTensor:$result);
  let assemblyFormat = [{
    attr-dict `ins` `(` $lhs `,` $rhs `:` type($lhs) `,` type($rhs) `)`
    `outs` `(` $init `:` type($init) `)` `->` type($result)
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getInitMutable(); }

    /// Returns whether `rhs` has a matrix for each leading index.
    bool isBatched();

    /// Two dimensions that must have the same size.
    struct SharedSize {
      StringRef name;
      OpOperand *first;
      int64_t firstDim;
      OpOperand *second;
      int64_t secondDim;
    };
    SmallVector<SharedSize> getSharedSizes();
  }];
  let hasCanonicalizeMethod = 1;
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
    The results are the data, the scales and the global scale, as far as the
    scheme has them.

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

    - (C1) The result's type is the input's with a packed layout.
  }];
  let arguments = (ins FPQ_PlainTensor:$input);
  let results = (outs FPQ_QuantizedTensorType:$result);
  let assemblyFormat = [{
    $input attr-dict `:` qualified(type($input)) `->` qualified(type($result))
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def FPQ_LaunchOp : FPQ_Op<"launch", [
    AttrSizedOperandSegments, DestinationStyleOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a CPU kernel once for each tile";
  let description = [{
    Calls `kernel(inputs..., outputs..., tile, scratch)` for each tile below
    `tiles`, in any order and perhaps at once. `scratch` points to
    `scratch_bytes` that the call has to itself. The CPU lowering makes this op,
    on tensors or on buffers.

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
                       Variadic<AnyShaped>:$outputs);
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

#endif // FPQ_DIALECT_IR_FPQOPS_TD
