//===- FPQAttrs.td - Attributes of the fpq dialect ---------*- tablegen -*-===//

#ifndef FPQ_DIALECT_FPQATTRS_TD
#define FPQ_DIALECT_FPQATTRS_TD

include "fpq/Dialect/FPQDialect.td"
include "fpq/Dialect/FPQPlan.td"
include "fpq/Format/Enums.td"

/// A parameter that is a value of the Format library.
class FPQ_FormatParameter<string type, string description>
    : AttrOrTypeParameter<type, description> {
  let cppAccessorType = "const " # type # " &";
}

def FPQ_SchemeAttr : AttrDef<FPQ_Dialect, "Scheme"> {
  let mnemonic = "scheme";
  let summary = "An element type and its levels of scales";
  let description = [{
    A scheme is a name, in any letter case, or is spelled out; one that has a
    name prints as it. [The formats](../formats.md#spelling-out-a-scheme) has
    every field.

    ```mlir
    #fpq.scheme<mxfp4>
    #fpq.scheme<ui4, block = [128], scale = f16, zero_point = i8>
    ```
  }];
  let parameters = (ins FPQ_FormatParameter<"Scheme", "the scheme">:$value);
  let hasCustomAssemblyFormat = 1;
}

let assemblyFormat = "`<` $value `>`" in {
  def FPQ_ScaleRuleAttr : EnumAttr<FPQ_Dialect, FPQ_ScaleRule, "scale_rule">;
  def FPQ_RoundingAttr : EnumAttr<FPQ_Dialect, FPQ_Rounding, "rounding">;
}

/// An op's `attr`, which may also be written as the string that names its case.
class FPQ_EnumOrNameAttr<EnumAttr attr,
    string storage = "::mlir::fpq::EnumOrNameAttr<" # attr.cppType # ">">
    : Attr<CPred<"::llvm::isa<" # storage # ">($_self)">, "one of " #
           !interleave(!foreach(case, attr.enum.enumerants, case.str), ", ")> {
  let storageType = storage;
  let returnType = attr.returnType;
  let convertFromStorage = attr.convertFromStorage;
}

#endif // FPQ_DIALECT_FPQATTRS_TD
