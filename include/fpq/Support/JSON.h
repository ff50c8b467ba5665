//===- JSON.h - JSON from users' files --------------------------*- C++ -*-===//

#ifndef FPQ_SUPPORT_JSON_H
#define FPQ_SUPPORT_JSON_H

#include "llvm/Support/JSON.h"

namespace mlir::fpq {

/// As `llvm::json::parse`, which would overflow the stack on deep nesting, and
/// would silently drop the first of two values for one key.
llvm::Expected<llvm::json::Value> parseJSON(llvm::StringRef text);

/// These take JSON as editors save it, also with a byte order mark or in
/// UTF-16.
llvm::Expected<llvm::json::Value> parseJSONFile(llvm::StringRef text);
llvm::Expected<llvm::json::Value> readJSONFile(llvm::StringRef path);

} // namespace mlir::fpq

#endif // FPQ_SUPPORT_JSON_H
