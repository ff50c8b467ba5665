//===- KeepLoopsScalar.cpp - The reference's loops, as written ------------===//

#include "fpq/Codegen/KernelFunction.h"
#include "fpq/Conversion/FPQToCPU/Passes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_KEEPLOOPSSCALARPASS
#include "fpq/Conversion/FPQToCPU/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;

namespace {
struct KeepLoopsScalarPass
    : fpq::impl::KeepLoopsScalarPassBase<KeepLoopsScalarPass> {
  void runOnOperation() override { fpq::keepLoopsAsWritten(getOperation()); }
};
} // namespace
