//===- driver.cpp - Calls a module that fpq-compile built -----------------===//
//
// Talks to foreign.py, in 64-bit words. For each call, standard input has the
// number of arguments, and for each its rank (-1 for a scalar), its element,
// its sizes, its length in bytes and its data; then the number of results, and
// for each its rank and its bytes per element. Standard output gets each
// result's sizes and data. With the argument `gpu` the arrays are on the
// device, and with `padded` they may be read past.
//
//===----------------------------------------------------------------------===//

#include "fpq/Runtime/Gpu.h"
#include "fpq/Runtime/Library.h"
#include "fpq/Runtime/Runtime.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <memory>
#include <string_view>
#include <tuple>
#include <vector>

/// Every argument is an integer or a pointer, and a callee ignores extra ones.
extern "C" const char *callMain(...) __asm__("m_main");

static constexpr size_t kMaxOperands = 160;
static bool isOnDevice = false, isPadded = false;

static void readInto(void *data, size_t bytes) {
  if (std::fread(data, 1, bytes, stdin) != bytes)
    fpqFail("the driver's input is truncated");
}

static int64_t readWord() {
  int64_t word = 0;
  readInto(&word, sizeof(word));
  return word;
}

/// The data is read-only and ends at a page that cannot be read, so a kernel
/// that strays from it is killed.
static std::shared_ptr<void> readGuarded(size_t bytes) {
  size_t page = getpagesize(), usable = (bytes / page + 1) * page;
  auto *start =
      static_cast<char *>(mmap(nullptr, usable + page, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  readInto(start + usable - bytes, bytes);
  mprotect(start, usable, PROT_READ);
  mprotect(start + usable, page, isPadded ? PROT_READ : PROT_NONE);
  return {start + usable - bytes,
          [=](void *) { munmap(start, usable + page); }};
}

/// Returns a scalar, or the address of `array`.
static int64_t readArgument(FpqArray &array, std::shared_ptr<void> &owner) {
  array.rank = readWord();
  if (array.rank < 0)
    return readWord();
  array.element = static_cast<FpqElement>(readWord());
  for (int dim = 0; dim < array.rank; ++dim)
    array.sizes[dim] = readWord();
  int64_t bytes = readWord();
  owner = readGuarded(bytes);
  if (isOnDevice) {
    std::shared_ptr<void> copy(fpqGpuAlloc(bytes), fpqGpuFree);
    fpqGpuUpload(copy.get(), owner.get(), bytes);
    fpqGpuSynchronize();
    owner = copy;
  }
  array.data = owner.get();
  return reinterpret_cast<int64_t>(&array);
}

static void writeResult(FpqArray &array) {
  int64_t rank = readWord(), bytes = readWord();
  if (rank < 0) {
    std::fwrite(&array, 1, bytes, stdout);
    return;
  }
  std::fwrite(array.sizes, sizeof(int64_t), rank, stdout);
  for (int64_t dim = 0; dim < rank; ++dim)
    bytes *= array.sizes[dim];
  std::vector<char> copy(isOnDevice ? bytes : 0);
  if (isOnDevice)
    fpqGpuDownload(copy.data(), array.data, bytes);
  std::fwrite(isOnDevice ? copy.data() : array.data, 1, bytes, stdout);
  fpqRelease(&array);
}

static void serveCall(size_t arguments) {
  std::array<FpqArray, kMaxOperands> arrays{};
  std::array<std::shared_ptr<void>, kMaxOperands> owners;
  std::array<int64_t, kMaxOperands> operands{};
  for (size_t i = 0; i < kMaxOperands; ++i)
    operands[i] = i < arguments ? readArgument(arrays[i], owners[i])
                                : reinterpret_cast<int64_t>(&arrays[i]);
  if (const char *message = std::apply(
          [](auto... words) { return callMain(words...); }, operands))
    fpqFail(message);
  for (size_t i = 0, results = readWord(); i < results; ++i)
    writeResult(arrays.at(arguments + i));
}

int main(int argc, char **argv) {
  std::string_view mode = argc > 1 ? argv[1] : "";
  isOnDevice = mode == "gpu";
  isPadded = mode == "padded";
  for (int64_t count = 0; std::fread(&count, sizeof(count), 1, stdin) == 1;)
    serveCall(count);
}
