//===- DefaultSchemes.h - When no scheme is named ---------------*- C++ -*-===//
//
// The pass and Python both quantize with this choice. It goes by shapes, which
// any frontend keeps. docs/accuracy.md has the measurements behind it.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_FRONTEND_DEFAULTSCHEMES_H
#define FPQ_FRONTEND_DEFAULTSCHEMES_H

#include "fpq/Format/Enums.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::fpq {

/// Stands for the default, in place of the name of the weights' scheme.
constexpr llvm::StringLiteral kDefaultWeights = "default";
/// What most weights get, and any that is no matrix of a linear layer or table.
constexpr llvm::StringLiteral kUsualScheme = "nvfp4";
constexpr ScaleRule kDefaultScaleRule = ScaleRule::MSE;

struct MatrixShape {
  int64_t rows, columns;
  /// Whether its rows are looked up, as an embedding table's are.
  bool isTable;
};

/// Returns the name of the scheme for each of a model's matrices.
llvm::SmallVector<llvm::StringRef>
chooseDefaultSchemes(llvm::ArrayRef<MatrixShape> matrices);

} // namespace mlir::fpq

#endif // FPQ_FRONTEND_DEFAULTSCHEMES_H
