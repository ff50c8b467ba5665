//===- Packer.h - Packs weights on the host ---------------------*- C++ -*-===//

#ifndef FPQ_FORMAT_PACKER_H
#define FPQ_FORMAT_PACKER_H

#include "fpq/Format/Layout.h"

namespace mlir::fpq {

/// Rearranges the `plain` parts of a tensor into `layout`. The `packed` ones
/// are those of `scheme.withoutNesting()`.
void pack(const Scheme &scheme, llvm::ArrayRef<int64_t> shape,
          PackedLayout layout, Parts<const char *> plain, Parts<char *> packed);

} // namespace mlir::fpq

#endif // FPQ_FORMAT_PACKER_H
