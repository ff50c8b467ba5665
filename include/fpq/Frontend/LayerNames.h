//===- LayerNames.h - How users pick layers by name -------------*- C++ -*-===//

#ifndef FPQ_FRONTEND_LAYERNAMES_H
#define FPQ_FRONTEND_LAYERNAMES_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

#include <functional>
#include <set>

namespace mlir::fpq {

/// Returns whether a regular expression occurs in a layer's name.
using NamePattern = std::function<bool(StringRef)>;

/// Compiles a POSIX extended regular expression. What POSIX leaves undefined,
/// such as `\d`, `.*?` and `(?!x)`, means what it does in ECMAScript and
/// Python.
llvm::Expected<NamePattern> compilePattern(StringRef text);

/// Matches the layers of a model with those that a recipe names. A model and
/// its checkpoint may differ in their prefixes, so a recipe's name may have
/// more or fewer leading components than the model's.
class LayerIndex {
public:
  void add(StringRef entry);
  /// Returns the entries that match the model's `layer`, the closest first.
  SmallVector<StringRef> find(StringRef layer) const;
  /// Checks that each entry matches one of the model's `layers`.
  llvm::Error verify(ArrayRef<StringRef> layers) const;

private:
  std::set<std::string, std::less<>> entries;
  /// For each proper suffix, the entries that end in it.
  llvm::StringMap<std::set<StringRef>> bySuffix;
};

} // namespace mlir::fpq

#endif // FPQ_FRONTEND_LAYERNAMES_H
