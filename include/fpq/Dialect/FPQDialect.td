//===- FPQDialect.td - The fpq dialect ---------------------*- tablegen -*-===//

#ifndef FPQ_DIALECT_FPQDIALECT_TD
#define FPQ_DIALECT_FPQDIALECT_TD

include "mlir/IR/DialectBase.td"

def FPQ_Dialect : Dialect {
  let name = "fpq";
  let cppNamespace = "::mlir::fpq";
  let summary = "Low-precision, block-scaled tensors";
  let description = [{
    The `fpq` dialect makes a quantized tensor a type, `!fpq.tensor`, and has
    the ops that make one, take one apart and multiply by one.

    The types `!fpq.e2m1`, `!fpq.e2m3`, `!fpq.e3m2`, `!fpq.e4m3`, `!fpq.e5m2`
    and `!fpq.e8m0` are short names for the builtin `f4E2M1FN` to `f8E8M0FNU`.
    `!fpq.nf4`, `!fpq.af4` and `!fpq.iq4_nl` are codebooks.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::tensor::TensorDialect",
  ];
  let hasConstantMaterializer = 1;
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = [{
    Type parseType(DialectAsmParser &parser) const override;
    void printType(Type type, DialectAsmPrinter &printer) const override;

    /// Returns the parts that `fold` makes of `inputs`, a constant and whatever
    /// else decides them. They are computed once for as long as they live.
    /// Returns null, with a warning, if there is no memory for them.
    ArrayAttr foldOnce(ArrayRef<Attribute> inputs,
                       function_ref<ArrayAttr()> fold);

    /// Whether passes may free the resource blobs that their module stops
    /// using. Blobs belong to the context, so only its owner knows that no other
    /// module or executable uses them.
    bool releasesBlobs = false;

  private:
    void registerTypes();
    void registerBytecodeInterface();

    std::mutex foldMutex;
    DenseMap<ArrayAttr, ArrayAttr> foldResults;
  }];
}

#endif // FPQ_DIALECT_FPQDIALECT_TD
