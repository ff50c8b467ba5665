//===- Packer.h - Packs weights on the host ---------------------*- C++ -*-===//

#ifndef FPQ_FORMAT_PACKER_H
#define FPQ_FORMAT_PACKER_H

#include "fpq/Format/Layout.h"

namespace mlir::fpq {

/// Rearranges the `plain` parts of a tensor into `layout`. The `packed` ones
/// are those of `scheme.withoutNesting()`.
void pack(const Scheme &scheme, llvm::ArrayRef<int64_t> shape,
          PackedLayout layout, Parts<const char *> plain, Parts<char *> packed);

/// The inverse, for a scheme with no nested scales.
void unpack(const Scheme &scheme, llvm::ArrayRef<int64_t> shape,
            PackedLayout layout, Parts<const char *> packed,
            Parts<char *> plain);

} // namespace mlir::fpq

#endif // FPQ_FORMAT_PACKER_H
