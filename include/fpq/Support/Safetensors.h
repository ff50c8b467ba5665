//===- Safetensors.h - Where a checkpoint keeps each tensor -----*- C++ -*-===//

#ifndef FPQ_SUPPORT_SAFETENSORS_H
#define FPQ_SUPPORT_SAFETENSORS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

namespace mlir::fpq {

/// The files of a checkpoint. Python's reader chooses the same.
struct CheckpointFiles {
  /// Of a folder, or of a `.json` file's folder, takes `model.safetensors`, or
  /// else the shards that the index lists, or else every `.safetensors` file.
  static llvm::Expected<CheckpointFiles> find(StringRef checkpoint);

  SmallVector<std::string> shards;
  /// Empty if no index was read.
  std::string index;
};

struct StoredArray {
  std::string file, dtype;
  std::vector<int64_t> shape;
  uint64_t offset = 0, size = 0;
};

/// The headers of a checkpoint's files.
class Catalog {
public:
  llvm::Error add(StringRef path);
  /// Returns null if there is no such tensor.
  const StoredArray *find(StringRef name) const;
  /// Returns the scheme of the tensor whose codes are `name`, if any.
  std::string getScheme(StringRef name) const { return schemes.lookup(name); }

private:
  llvm::Error addFile(StringRef path);
  llvm::Error addSchemes(StringRef metadata);

  llvm::StringMap<StoredArray> arrays;
  llvm::StringMap<std::string> schemes;
};

} // namespace mlir::fpq

#endif // FPQ_SUPPORT_SAFETENSORS_H
