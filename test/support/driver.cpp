//===- driver.cpp - Calls a module that fpq-compile built -----------------===//
//
// Talks to foreign.py, in 64-bit words. Standard input has the number of
// arguments, and for each its rank (-1 for a scalar), its element, its sizes,
// its length in bytes and its data; then the number of results, and for each
// its rank and its bytes per element. Standard output gets each result's sizes
// and data.
//
//===----------------------------------------------------------------------===//

#include "fpq/Runtime/Runtime.h"

#include <array>
#include <cstdio>
#include <tuple>

/// Every argument is an integer or a pointer, and a callee ignores extra ones.
extern "C" const char *callMain(...) __asm__("m_main");

static constexpr size_t kMaxOperands = 160;

static int64_t readWord() {
  int64_t word = 0;
  if (std::fread(&word, sizeof(word), 1, stdin) != 1)
    fpqFail("the driver's input is truncated");
  return word;
}

/// Returns a scalar, or the address of `array`.
static int64_t readArgument(FpqArray &array) {
  array.rank = readWord();
  if (array.rank < 0)
    return readWord();
  array.element = static_cast<FpqElement>(readWord());
  for (int dim = 0; dim < array.rank; ++dim)
    array.sizes[dim] = readWord();
  size_t bytes = readWord();
  array.data = fpqAlloc(bytes);
  if (std::fread(array.data, 1, bytes, stdin) != bytes)
    fpqFail("the driver's input is truncated");
  return reinterpret_cast<int64_t>(&array);
}

static void writeResult(const FpqArray &array) {
  int64_t rank = readWord(), bytes = readWord();
  if (rank > 0)
    std::fwrite(array.sizes, sizeof(int64_t), rank, stdout);
  for (int64_t dim = 0; dim < rank; ++dim)
    bytes *= array.sizes[dim];
  std::fwrite(rank < 0 ? static_cast<const void *>(&array) : array.data, 1,
              bytes, stdout);
}

int main() {
  std::array<FpqArray, kMaxOperands> arrays{};
  std::array<int64_t, kMaxOperands> operands{};
  size_t arguments = readWord();
  for (size_t i = 0; i < kMaxOperands; ++i)
    operands[i] = i < arguments ? readArgument(arrays[i])
                                : reinterpret_cast<int64_t>(&arrays[i]);
  if (const char *message = std::apply(
          [](auto... words) { return callMain(words...); }, operands))
    fpqFail(message);
  for (size_t i = 0, results = readWord(); i < results; ++i)
    writeResult(arrays.at(arguments + i));
}
