//===- Processor.h - What code is compiled for ------------------*- C++ -*-===//

#ifndef FPQ_TARGET_HOST_PROCESSOR_H
#define FPQ_TARGET_HOST_PROCESSOR_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace mlir::fpq {

/// A CPU and its features, by LLVM's names.
class Processor {
public:
  /// An empty `triple` is the host's. An empty `cpu` is the host, or under
  /// another triple that triple's baseline.
  static llvm::Expected<Processor> get(StringRef cpu, StringRef triple);
  /// Returns what `recordIn` left in `module`, or else the host.
  static FailureOr<Processor> get(ModuleOp module);
  void recordIn(ModuleOp module) const;

  llvm::TargetMachine &getTargetMachine() const { return *machine; }
  /// Takes a list such as "+avx2,+fma".
  bool hasFeatures(StringRef features) const;
  /// Returns all of them, as `findMissingFeature` takes them.
  std::string listFeatures() const;

  bool hasHostArchitecture() const;
  /// Says why this machine cannot run the processor's code, if it cannot.
  llvm::Error verifyRunsOnHost() const;

private:
  explicit Processor(std::shared_ptr<llvm::TargetMachine> machine)
      : machine(std::move(machine)) {}
  static llvm::Expected<Processor> create(StringRef triple, StringRef cpu,
                                          StringRef features);

  std::shared_ptr<llvm::TargetMachine> machine;
};

} // namespace mlir::fpq

#endif // FPQ_TARGET_HOST_PROCESSOR_H
