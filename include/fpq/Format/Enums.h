//===- Enums.h - How scales and codes are chosen ----------------*- C++ -*-===//

#ifndef FPQ_FORMAT_ENUMS_H
#define FPQ_FORMAT_ENUMS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/DenseMapInfo.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Error.h"

#include "fpq/Format/Enums.h.inc"

namespace mlir::fpq {

/// Finds the case that a user named. The error lists the cases of the `noun`.
template <typename Enum>
llvm::Expected<Enum> lookupCase(StringRef noun, StringRef name) {
  if (std::optional<Enum> value = symbolizeEnum<Enum>(name))
    return *value;
  SmallVector<StringRef> names;
  for (uint32_t i = 0; !stringifyEnum(static_cast<Enum>(i)).empty(); ++i)
    names.push_back(stringifyEnum(static_cast<Enum>(i)));
  return llvm::createStringError("unknown " + noun + " '" + name +
                                 "'; the known ones are " +
                                 llvm::join(names, ", "));
}

} // namespace mlir::fpq

#endif // FPQ_FORMAT_ENUMS_H
