//===- Target.h - What a module is compiled for -----------------*- C++ -*-===//

#ifndef FPQ_KERNEL_TARGET_H
#define FPQ_KERNEL_TARGET_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace mlir::fpq {

struct Target {
  /// The processor and the triple, as `--fpq-set-processor` takes them. With a
  /// GPU they are the host's.
  std::string cpu = {}, triple = {};
  /// Whether to compile the linalg lowering as scalar loops on one thread, to
  /// check the kernels against.
  bool reference = false;
  /// A GPU's name, or nothing for the CPU. Only IREE takes one of AMD's.
  std::string chip = {};
  /// As `--fpq-matmul-to-device-kernels` takes them.
  int schedule = -1, splits = 0;

  bool isAmd() const { return StringRef(chip).starts_with("gfx"); }
};

} // namespace mlir::fpq

#endif // FPQ_KERNEL_TARGET_H
