//===- Windows.cpp - Indices such as a convolution's ----------------------===//

#include "fpq/Builder/Windows.h"

using namespace mlir;
using namespace mlir::fpq;

std::optional<llvm::SmallDenseMap<unsigned, int64_t>>
fpq::matchWindow(AffineExpr index) {
  llvm::SmallDenseMap<unsigned, int64_t> factors;
  for (SmallVector<AffineExpr> terms = {index}; !terms.empty();) {
    AffineExpr term = terms.pop_back_val();
    auto binary = dyn_cast<AffineBinaryOpExpr>(term);
    if (term.getKind() == AffineExprKind::Add) {
      terms.append({binary.getLHS(), binary.getRHS()});
      continue;
    }
    int64_t factor = 1;
    if (term.getKind() == AffineExprKind::Mul) {
      auto constant = dyn_cast<AffineConstantExpr>(binary.getRHS());
      factor = constant ? constant.getValue() : 0;
      term = binary.getLHS();
    }
    auto loop = dyn_cast<AffineDimExpr>(term);
    if (term != 0 && (!loop || factor < 1 || factor > INT32_MAX ||
                      !factors.try_emplace(loop.getPosition(), factor).second))
      return std::nullopt;
  }
  return factors;
}

bool fpq::hasWindow(linalg::LinalgOp op) {
  return llvm::any_of(op.getIndexingMapsArray(), [](AffineMap map) {
    return llvm::any_of(map.getResults(), llvm::IsaPred<AffineBinaryOpExpr>);
  });
}
