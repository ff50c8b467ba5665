//===- FPQInterfaces.td - What several fpq ops share -------*- tablegen -*-===//

#ifndef FPQ_DIALECT_FPQINTERFACES_TD
#define FPQ_DIALECT_FPQINTERFACES_TD

include "mlir/IR/OpBase.td"

def FPQ_ProductOpInterface : OpInterface<"ProductOpInterface"> {
  let cppNamespace = "::mlir::fpq";
  let description = [{
    An op that adds products of the rows of `lhs` and of `rhs` to `init`.
  }];
  let methods = [
    InterfaceMethod<"Returns the dimensions that must agree.",
                    "::llvm::SmallVector<::mlir::fpq::SharedSize>", "getSharedSizes">,
  ];
  let extraClassDeclaration = [{
    OpOperand &getLhsMutable() { return getOperation()->getOpOperand(0); }
    OpOperand &getRhsMutable() { return getOperation()->getOpOperand(1); }
    Value getLhs() { return getLhsMutable().get(); }
    Value getRhs() { return getRhsMutable().get(); }
    Value getInit() { return getOperation()->getOperands().back(); }
    Value getResult() { return getOperation()->getResult(0); }
  }];
}

#endif // FPQ_DIALECT_FPQINTERFACES_TD
