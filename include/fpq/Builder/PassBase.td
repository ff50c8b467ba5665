//===- PassBase.td - A pass that builds IR -----------------*- tablegen -*-===//

#ifndef FPQ_BUILDER_PASSBASE_TD
#define FPQ_BUILDER_PASSBASE_TD

include "mlir/Pass/PassBase.td"

// A builder picks its ops by the types that it is given, so such a pass depends
// on all the dialects of Dialects.h.
class BuilderPass<string name, string op = "", list<string> others = []>
    : Pass<name, op> {
  let dependentDialects = others # [
    "affine::AffineDialect", "arith::ArithDialect", "cf::ControlFlowDialect",
    "func::FuncDialect", "LLVM::LLVMDialect", "linalg::LinalgDialect",
    "math::MathDialect", "memref::MemRefDialect", "scf::SCFDialect",
    "tensor::TensorDialect", "vector::VectorDialect", "fpq::FPQDialect",
  ];
}

#endif // FPQ_BUILDER_PASSBASE_TD
