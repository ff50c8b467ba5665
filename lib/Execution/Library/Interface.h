//===- Interface.h - What a library exports ---------------------*- C++ -*-===//

#ifndef FPQ_LIB_EXECUTION_LIBRARY_INTERFACE_H
#define FPQ_LIB_EXECUTION_LIBRARY_INTERFACE_H

#include "fpq/Execution/Executable.h"

namespace llvm {
class GlobalVariable;
} // namespace llvm

namespace mlir::fpq {

struct Translation;

/// A library's weights, in a file of their own.
struct SideFile {
  /// Writes the weights to `os`, and has the code find them through `address`.
  static SideFile write(Translation &translation, raw_ostream &os);

  llvm::GlobalVariable *address;
  uint64_t stamp;
  int64_t bytes;
};

/// The C functions of a library.
class Interface {
public:
  /// Fails with a diagnostic if C cannot call a public function of `module`.
  static FailureOr<Interface> get(ModuleOp module, StringRef name,
                                  bool isOnDevice, bool hasSideFile);

  void printHeader(raw_ostream &os) const;

  /// Defines the functions, and hides all else. `weights` may be null.
  void define(Translation &translation, const SideFile *weights) const;

private:
  void printDeclarations(raw_ostream &os) const;

  struct Function {
    /// Its name in the module, and in C.
    std::string entry, symbol;
    Signature signature;
  };

  std::string prefix;
  std::vector<Function> functions;
  bool isOnDevice = false, hasSideFile = false;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_EXECUTION_LIBRARY_INTERFACE_H
