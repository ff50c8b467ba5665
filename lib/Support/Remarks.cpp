//===- Remarks.cpp - Remarks that stay short ------------------------------===//

#include "fpq/Support/Remarks.h"

#include "fpq/Support/ToolMain.h"

using namespace mlir;
using namespace mlir::fpq;

/// Fewer are easier to read one by one.
static constexpr int64_t kLeastFolded = 4;

void RemarkFolder::add(Location loc, std::string text, StringRef kind) {
  int64_t &count = counts[kind];
  remarks.push_back({loc, std::move(text), &count, count++ == 0});
}

void RemarkFolder::emit() const {
  for (const Remark &remark : remarks) {
    if (*remark.count < kLeastFolded)
      emitRemark(remark.loc) << remark.text;
    else if (remark.isFirst)
      emitRemark(remark.loc)
          << remark.text << " (and " << *remark.count - 1 << " more like it)";
  }
}

DiagnosticPrinter::DiagnosticPrinter(llvm::SourceMgr &sources,
                                     MLIRContext *context)
    : SourceMgrDiagnosticHandler(sources, context, getTerminal()) {
  setHandler([this](Diagnostic &diagnostic) { print(diagnostic); });
}

void DiagnosticPrinter::print(Diagnostic &diagnostic) {
  if (diagnostic.getSeverity() != DiagnosticSeverity::Remark)
    return emitDiagnostic(diagnostic);
  if (auto loc = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>()) {
    os << loc.getFilename().getValue();
    if (loc.getLine() > 0)
      os << ":" << loc.getLine() << ":" << loc.getColumn();
    os << ": ";
  }
  os << "remark: " << diagnostic.str() << "\n";
}
