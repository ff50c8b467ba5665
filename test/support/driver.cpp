//===- driver.cpp - Calls a module that fpq-compile built -----------------===//
//
// Talks to foreign.py, in 64-bit words. Standard input has the number of
// arguments, and for each its rank (-1 for a scalar), its sizes, its length in
// bytes and its data; then the number of results, and for each its rank and its
// bytes per element. Standard output gets each result's sizes and data.
//
//===----------------------------------------------------------------------===//

#include "fpq/Runtime/Runtime.h"

#include <array>
#include <cstdio>
#include <deque>
#include <tuple>
#include <vector>

/// Every argument is an integer or a pointer, and a callee ignores extra ones.
extern "C" void callMain(...) __asm__("_mlir_ciface_main");

static int64_t readWord() {
  int64_t word = 0;
  if (std::fread(&word, sizeof(word), 1, stdin) != 1)
    fpqFail("the driver's input is truncated");
  return word;
}

/// Returns a scalar, or the address of a new one of `descriptors`.
static int64_t readArgument(std::deque<std::vector<int64_t>> &descriptors) {
  int64_t rank = readWord();
  if (rank < 0)
    return readWord();
  std::vector<int64_t> &descriptor = descriptors.emplace_back(3 + 2 * rank, 1);
  for (int64_t dim = 0; dim < rank; ++dim)
    descriptor[3 + dim] = readWord();
  for (int64_t dim = rank - 2; dim >= 0; --dim)
    descriptor[3 + rank + dim] =
        descriptor[4 + rank + dim] * descriptor[4 + dim];
  size_t bytes = readWord();
  void *data = fpqAlloc(bytes);
  if (std::fread(data, 1, bytes, stdin) != bytes)
    fpqFail("the driver's input is truncated");
  descriptor[0] = descriptor[1] = reinterpret_cast<int64_t>(data);
  descriptor[2] = 0;
  return reinterpret_cast<int64_t>(descriptor.data());
}

/// Returns the next result's descriptor.
static const int64_t *writeResult(const int64_t *descriptor) {
  int64_t rank = readWord();
  int64_t bytes = readWord();
  if (rank < 0) {
    std::fwrite(descriptor, 1, bytes, stdout);
    return descriptor + 1;
  }
  std::fwrite(descriptor + 3, sizeof(int64_t), rank, stdout);
  for (int64_t dim = 0; dim < rank; ++dim)
    bytes *= descriptor[3 + dim];
  std::fwrite(reinterpret_cast<char *const *>(descriptor)[1], 1, bytes, stdout);
  return descriptor + 3 + 2 * rank;
}

int main() {
  std::vector<int64_t> results(4096);
  std::array<int64_t, 128> arguments = {
      reinterpret_cast<int64_t>(results.data())};
  std::deque<std::vector<int64_t>> descriptors;
  for (int64_t i = 1, count = readWord(); i <= count; ++i)
    arguments.at(i) = readArgument(descriptors);
  std::apply([](auto... words) { callMain(words...); }, arguments);
  const int64_t *next = results.data();
  for (int64_t count = readWord(); count > 0; --count)
    next = writeResult(next);
}
