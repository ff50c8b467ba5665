//===- Text.h - Users' text on a terminal -----------------------*- C++ -*-===//

#ifndef FPQ_SUPPORT_TEXT_H
#define FPQ_SUPPORT_TEXT_H

#include "llvm/ADT/StringRef.h"

#include <string>

namespace mlir::fpq {

/// Spells each byte of `text` that a terminal would act on, or that is not
/// UTF-8, as MLIR does: `\1B`. The characters in `kept` stay as they are.
std::string escapeText(llvm::StringRef text, llvm::StringRef kept = "");

} // namespace mlir::fpq

#endif // FPQ_SUPPORT_TEXT_H
