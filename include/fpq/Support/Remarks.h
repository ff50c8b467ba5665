//===- Remarks.h - Remarks that stay short ----------------------*- C++ -*-===//

#ifndef FPQ_SUPPORT_REMARKS_H
#define FPQ_SUPPORT_REMARKS_H

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::fpq {

/// Collects remarks, and emits those that a model's layers repeat only once.
class RemarkFolder {
public:
  /// Remarks of one `kind` are repeats of each other.
  void add(Location loc, std::string text, StringRef kind);
  /// Emits them, in their order.
  void emit() const;

private:
  struct Remark {
    Location loc;
    std::string text;
    /// Points to the entry of `counts`.
    const int64_t *count;
    bool isFirst;
  };
  std::vector<Remark> remarks;
  llvm::StringMap<int64_t> counts;
};

/// Prints a context's diagnostics to the terminal. A remark takes one line,
/// with no quote of the source.
class DiagnosticPrinter : public SourceMgrDiagnosticHandler {
public:
  DiagnosticPrinter(llvm::SourceMgr &sources, MLIRContext *context);
  void print(Diagnostic &diagnostic);
};

} // namespace mlir::fpq

#endif // FPQ_SUPPORT_REMARKS_H
