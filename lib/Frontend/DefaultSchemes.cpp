//===- DefaultSchemes.cpp - When no scheme is named -----------------------===//

#include "fpq/Frontend/DefaultSchemes.h"

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <map>
#include <set>

using namespace mlir;
using namespace mlir::fpq;

static constexpr StringLiteral kPreciseScheme = "q6_k";

SmallVector<StringRef>
mlir::fpq::chooseDefaultSchemes(ArrayRef<MatrixShape> matrices) {
  std::set<std::pair<int64_t, int64_t>> tables;
  std::map<std::pair<int64_t, int64_t>, int> layers;
  // For each width of an input, the most outputs that a layer has.
  std::map<int64_t, int64_t> mostRows;
  for (auto [rows, columns, isTable] : matrices) {
    if (isTable) {
      tables.emplace(rows, columns);
      continue;
    }
    ++layers[{rows, columns}];
    mostRows[columns] = std::max(mostRows[columns], rows);
  }
  return llvm::map_to_vector(matrices, [&](MatrixShape matrix) -> StringRef {
    auto [rows, columns, isTable] = matrix;
    // A head has its table's shape. A module may have one for prefill and one
    // for decode, but a shape that more layers have is a coincidence.
    bool isHead =
        tables.count({rows, columns}) > 0 && layers[{rows, columns}] <= 2;
    // Grouped attention's keys and values are narrow beside its queries. Each
    // of their errors reaches several heads, and their bits cost little.
    bool isNarrow =
        rows > 0 && 2 * rows <= columns && mostRows[columns] >= columns;
    return isTable || isHead || isNarrow ? kPreciseScheme : kUsualScheme;
  });
}
