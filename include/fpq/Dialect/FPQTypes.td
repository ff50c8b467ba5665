//===- FPQTypes.td - Types of the fpq dialect --------------*- tablegen -*-===//

#ifndef FPQ_DIALECT_FPQTYPES_TD
#define FPQ_DIALECT_FPQTYPES_TD

include "fpq/Dialect/FPQAttrs.td"

class FPQ_Type<string name, string typeMnemonic> : TypeDef<FPQ_Dialect, name> {
  let mnemonic = typeMnemonic;
  let hasCustomAssemblyFormat = 1;
}

def FPQ_CodebookType : FPQ_Type<"Codebook", "codebook"> {
  let summary = "An element whose code is an index into a table";
  let description = [{
    The table has 1 to 256 finite f32 values, in any order, and the element has
    as many bits as index it. A code past its end decodes to NaN.

    ```mlir
    !fpq.codebook<[-1.0, -0.25, 0.25, 1.0]>
    ```
  }];
  let parameters = (ins FPQ_FormatParameter<"Element", "the table">:$element);
}

def FPQ_QuantizedTensorType : FPQ_Type<"QuantizedTensor", "tensor"> {
  let summary = "quantized tensor";
  let description = [{
    A float tensor, given by its logical shape and the type that it stands for,
    stored in a scheme. An element decodes to the f32 value
    `(element - zero point) * (scale * global)`.

    ```mlir
    !fpq.tensor<4096x4096xf32, mxfp4>
    !fpq.tensor<?x4096xbf16, <f4E2M1FN, block = [16], scale = f8E4M3FN, global = f32>>
    ```

    The scheme is a name, is spelled out, or is a `#fpq.scheme`. The block shape
    is aligned with the last dimensions, and earlier ones have block size 1. `*`
    is a whole dimension. A last block may be short.

    After `fpq.pack`, the type also holds a target's layout, such as
    `packed<columns = 32, word = 32, step = 32>`, which for a GPU starts with
    the order `fragments` or `swizzled`. Packed types may change between
    releases.

    - (C1) The tensor stands for f32, bf16 or f16.
    - (C2) Its rank is 1 to 16, and at least that of the block shape. With a
      global scale for each matrix it is at least 2.
    - (C3) Its static sizes multiply to at most 2^48, with a row counted as no
      shorter than a block.
    - (C4) If it is packed, its rank is at least 2 and the layout fits the
      scheme.
  }];
  let parameters = (ins
    ArrayRefParameter<"int64_t", "the logical sizes">:$shape,
    TypeParameter<"Type", "the float type that it stands for">:$expressedType,
    TypeParameter<"SchemeAttr", "the encoding">:$schemeAttr,
    TypeParameter<"std::optional<PackedLayout>", "a target's layout">:$packing
  );
  let builders = [
    TypeBuilderWithInferredContext<(ins "ShapedType":$logicalType,
        "const Scheme &":$scheme,
        CArg<"std::optional<PackedLayout>", "std::nullopt">:$packing), [{
      return $_get(logicalType.getContext(), logicalType.getShape(),
                   logicalType.getElementType(),
                   SchemeAttr::get(logicalType.getContext(), scheme), packing);
    }]>
  ];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    const Scheme &getScheme() const { return getSchemeAttr().getValue(); }
    int64_t getRank() const { return getShape().size(); }
    /// Returns the float tensor that this one stands for.
    RankedTensorType getLogicalType() const {
      return RankedTensorType::get(getShape(), getExpressedType());
    }

    Parts<PartLayout> getPartLayouts() const {
      return fpq::getPartLayouts(getScheme(), getRank(), getPacking());
    }
    /// Returns the types of the arrays that store the tensor, in order.
    SmallVector<Type> getPartTypes() const;
    Parts<RankedTensorType> getNamedPartTypes() const;
    /// Returns the dynamic dimensions whose size the parts do not tell.
    SmallVector<int64_t> getExplicitDims() const;
    /// Returns the part types, then an `index` for each explicit dimension.
    SmallVector<Type> getStorageTypes() const;
    /// Returns the size of all parts. The shape must be static.
    int64_t getByteSize() const;
  }];
}

#endif // FPQ_DIALECT_FPQTYPES_TD
