//===- Shuffles.cpp - Moving values across lanes --------------------------===//

#include "Shuffles.h"

using namespace mlir;
using namespace mlir::fpq;

/// Exchanges runs of `distance` lanes between two vectors. The first result has
/// the even runs of both, and the second the odd ones. Each is one instruction
/// on most processors.
static std::pair<Expr, Expr> exchangeRuns(Expr a, Expr b, int64_t distance) {
  int64_t lanes = a.getLanes();
  auto evens = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
    return lane & distance ? lanes + lane - distance : lane;
  });
  auto odds =
      llvm::map_to_vector(evens, [&](int64_t i) { return i + distance; });
  Expr first = shuffleTwo(a, b, evens);
  return {first, shuffleTwo(a, b, odds)};
}

Expr cpu::reduceEach(Exprs vectors, function_ref<Expr(Expr, Expr)> combine) {
  for (int64_t distance = 1; vectors.size() > 1; distance *= 2) {
    for (size_t i = 0; i < vectors.size(); i += 2) {
      auto [evens, odds] = exchangeRuns(vectors[i], vectors[i + 1], distance);
      vectors[i / 2] = combine(evens, odds);
    }
    vectors.truncate(vectors.size() / 2);
  }
  return vectors.front();
}

Expr cpu::reduceLanes(Expr vector, function_ref<Expr(Expr, Expr)> combine) {
  for (int64_t half = vector.getLanes() / 2; half > 0; half /= 2) {
    Expr low = vector.slice(0, half);
    vector = combine(low, vector.slice(half, half));
  }
  return vector.getLane(0);
}

void cpu::transposeMatrix(Pointer source, Pointer target, int64_t rows,
                          int64_t columns, int64_t lanes) {
  ImplicitLocOpBuilder &builder = source.getBuilder();
  emitLoop(0, Expr::getIndex(builder, rows), lanes, [&](Expr row) {
    emitLoop(0, row.like(columns), lanes, [&](Expr column) {
      Pointer from = source + (row * columns + column) * 4;
      Exprs square = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t i) {
        return (from + i * columns * 4).load(builder.getF32Type(), lanes);
      });
      for (int64_t distance = 1; distance < lanes; distance *= 2)
        for (int64_t i = 0; i < lanes; ++i)
          if ((i & distance) == 0)
            std::tie(square[i], square[i + distance]) =
                exchangeRuns(square[i], square[i + distance], distance);
      Pointer to = target + (column * rows + row) * 4;
      for (int64_t i = 0; i < lanes; ++i)
        (to + i * rows * 4).store(square[i]);
    });
  });
}
