//===- Engines.h - How a CPU multiplies two schemes -------------*- C++ -*-===//

#ifndef FPQ_TARGET_CPU_ENGINES_H
#define FPQ_TARGET_CPU_ENGINES_H

#include "fpq/Format/Scheme.h"
#include "fpq/Target/Host/Processor.h"

namespace mlir::fpq {

/// Returns what `processor` multiplies such operands as: "int8", "bf16" or
/// "f32". Returns nothing if the weights have no kernel, and are decoded first.
StringRef getEngineName(const Scheme &weights, const Scheme &activations,
                        const Processor &processor);

} // namespace mlir::fpq

#endif // FPQ_TARGET_CPU_ENGINES_H
