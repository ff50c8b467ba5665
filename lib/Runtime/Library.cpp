//===- Library.cpp - What a compiled library's exports call ---------------===//

#include "fpq/Runtime/Library.h"

#include "fpq/Runtime/Descriptor.h"
#include "fpq/Runtime/Gpu.h"
#include "fpq/Runtime/Runtime.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>
#include <string>
#include <vector>

using namespace mlir::fpq;

static constexpr struct {
  const char *name;
  int64_t bytes;
} kElements[] = {{"i1", 1},  {"i8", 1},   {"i16", 2}, {"i32", 4}, {"i64", 8},
                 {"f16", 2}, {"bf16", 2}, {"f32", 4}, {"f64", 8}};

static const char *report(const std::string &subject,
                          const std::string &complaint) {
  static thread_local std::string message;
  message = subject + ": " + complaint;
  return message.c_str();
}

//===----------------------------------------------------------------------===//
// Calls
//===----------------------------------------------------------------------===//

namespace {
struct Type {
  static Type readNext(const int64_t *&types) {
    Type type{types[0], types[1], types + 2};
    types += 2 + (type.isScalar() ? 0 : type.rank);
    return type;
  }

  bool isScalar() const { return rank < 0; }
  int64_t getBytes() const { return kElements[element].bytes; }

  /// Only a function's own types have `dynamic` sizes.
  std::string describe(bool dynamic) const {
    if (rank < 0 || rank > FPQ_MAX_RANK || element < 0 || element > FpqF64)
      return "no valid array";
    std::string text;
    for (int64_t dim = 0; dim < rank; ++dim)
      text +=
          (dynamic && sizes[dim] < 0 ? "?" : std::to_string(sizes[dim])) + "x";
    return text + kElements[element].name;
  }

  int64_t element, rank;
  const int64_t *sizes;
};
} // namespace

/// Returns what is wrong with the array, if anything.
static std::string appendArray(const FpqArray &array, Type type,
                               bool isOnDevice, std::vector<int64_t> &slots) {
  bool fits = array.element == type.element && array.rank == type.rank;
  int64_t count = 1;
  for (int64_t dim = type.rank; fits && dim-- > 0;)
    fits = array.sizes[dim] >= 0 &&
           (type.sizes[dim] < 0 || type.sizes[dim] == array.sizes[dim]) &&
           !__builtin_mul_overflow(count, array.sizes[dim], &count);
  if (!fits)
    return "must be " + type.describe(/*dynamic=*/true) + ", but is " +
           Type{array.element, array.rank, array.sizes}.describe(
               /*dynamic=*/false);
  auto address = reinterpret_cast<int64_t>(array.data);
  if (address == 0 && count > 0)
    return "has null data";
  if (int64_t alignment = isOnDevice ? kDeviceAlignment : type.getBytes();
      address % alignment != 0)
    return "is not aligned to " + std::to_string(alignment) + " bytes";
  Descriptor::append(slots, array.data, array.sizes, type.rank);
  return "";
}

static void takeResults(const FpqFunction &function, const int64_t *types,
                        const int64_t *slots, void **results) {
  // Results may share an allocation.
  std::map<void *, ArrayOwner> owners;
  for (int64_t i = 0; i < function.results; ++i) {
    Type type = Type::readNext(types);
    if (type.isScalar()) {
      std::memcpy(results[i], slots++, type.getBytes());
      continue;
    }
    Descriptor result(slots);
    ArrayOwner &owner = owners[result.getAllocation()];
    if (!owner)
      owner = ArrayOwner(result.getAllocation(),
                         function.isOnDevice ? fpqGpuFree : fpqFree);
    auto *array = static_cast<FpqArray *>(results[i]);
    *array = {result.getData(),
              static_cast<FpqElement>(type.element),
              static_cast<int32_t>(type.rank),
              {},
              new ArrayOwner(owner)};
    std::copy_n(result.getSizes(), type.rank, array->sizes);
    slots += Descriptor::countSlots(type.rank);
  }
}

const char *fpqCall(const FpqFunction *function, void **operands) {
  if (const char *feature = findMissingFeature(function->features))
    return report(function->name, std::string("this processor lacks ") +
                                      feature +
                                      ", which the code was compiled for");
  if (function->weights && !*function->weights)
    return report(function->name, "the weights have not been loaded");
  for (int64_t i = 0; i < function->arguments + function->results; ++i)
    if (!operands[i])
      return report(
          function->name,
          (i < function->arguments
               ? "argument " + std::to_string(i)
               : "result " + std::to_string(i - function->arguments)) +
              " is null");

  std::vector<int64_t> slots;
  const int64_t *types = function->types;
  for (int64_t i = 0; i < function->arguments; ++i) {
    Type type = Type::readNext(types);
    if (type.isScalar())
      std::memcpy(&slots.emplace_back(0), operands[i], type.getBytes());
    else if (std::string fault =
                 appendArray(*static_cast<FpqArray *>(operands[i]), type,
                             function->isOnDevice, slots);
             !fault.empty())
      return report(function->name,
                    "argument " + std::to_string(i) + " " + fault);
  }
  size_t firstResult = slots.size();
  slots.resize(firstResult +
               function->results * Descriptor::countSlots(FPQ_MAX_RANK));
  if (const char *message = callCompiled(function->call, slots.data()))
    return report(function->name, message);
  takeResults(*function, types, slots.data() + firstResult,
              operands + function->arguments);
  return nullptr;
}

void fpqRelease(FpqArray *result) {
  if (!result || !result->owner)
    return;
  delete static_cast<ArrayOwner *>(result->owner);
  *result = {};
}

//===----------------------------------------------------------------------===//
// Weights
//===----------------------------------------------------------------------===//

const char *fpqLoadWeights(const char *path, uint64_t stamp, int64_t bytes,
                           void **weights) {
  int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  if (file < 0)
    return path ? report(path, std::strerror(errno))
                : "the path of the weights is null";
  struct {
    char magic[sizeof(kWeightsMagic)];
    uint64_t stamp;
  } header = {};
  const char *fault = nullptr;
  if (read(file, &header, sizeof(header)) != sizeof(header) ||
      std::memcmp(header.magic, kWeightsMagic, sizeof(kWeightsMagic)) != 0)
    fault = "this is no file of fpq's weights";
  else if (header.stamp != stamp)
    fault = "these weights were written with another library";
  else if (lseek(file, 0, SEEK_END) != bytes)
    fault = "the file is truncated, or has grown";
  else if (!*weights) {
    void *mapping = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file, 0);
    if (mapping == MAP_FAILED)
      fault = std::strerror(errno);
    else
      *weights = mapping;
  }
  close(file);
  return fault ? report(path, fault) : nullptr;
}
