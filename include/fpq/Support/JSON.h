//===- JSON.h - JSON from users' files --------------------------*- C++ -*-===//

#ifndef FPQ_SUPPORT_JSON_H
#define FPQ_SUPPORT_JSON_H

#include "llvm/Support/JSON.h"

namespace mlir::fpq {

/// As `llvm::json::parse`, which would overflow the stack on deep nesting.
llvm::Expected<llvm::json::Value> parseJSON(llvm::StringRef text);

} // namespace mlir::fpq

#endif // FPQ_SUPPORT_JSON_H
