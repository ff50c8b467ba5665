//===- Native.h - What the parts of fpq._native share -----------*- C++ -*-===//

#ifndef FPQ_PYTHON_NATIVE_NATIVE_H
#define FPQ_PYTHON_NATIVE_NATIVE_H

#include "fpq-c/FPQ.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <functional>
#include <map>
#include <shared_mutex>
#include <stdexcept>

namespace mlir::fpq::python {
namespace nb = nanobind;

/// Becomes `fpq.Error`.
struct Error : std::runtime_error {
  using runtime_error::runtime_error;
};

void check(FpqError error);

/// Releases the GIL while it lives. A fork waits for it to end, since the child
/// would never get the locks that LLVM and MLIR hold in another thread.
class UnlockedScope {
public:
  UnlockedScope();

private:
  // A forking thread holds the GIL, so `forkLock` must end before `unlocked`.
  nb::gil_scoped_release unlocked;
  std::shared_lock<std::shared_mutex> forkLock;
};

/// Runs `work` without the GIL, and throws the error that it returns.
template <typename Work>
void checkUnlocked(Work work) {
  UnlockedScope unlocked;
  check(work());
}

inline MlirStringRef wrap(const std::string &text) {
  return mlirStringRefCreate(text.data(), text.size());
}

inline MlirStringRef wrapBytes(const nb::bytes &bytes) {
  return mlirStringRefCreate(bytes.c_str(), bytes.size());
}

inline std::string unwrap(MlirStringRef text) {
  return {text.data, text.length};
}

/// A `MlirStringCallback` whose data is a `std::string`.
void append(MlirStringRef piece, void *text);

template <typename Printer, typename... Args>
std::string print(Printer printer, Args... args) {
  std::string text;
  printer(args..., append, &text);
  return text;
}

/// Owns a context, and keeps the diagnostics that the C API does not return.
class Context {
public:
  Context();
  Context(const Context &) = delete;
  ~Context() { mlirContextDestroy(context); }
  /// Returns the context for types and schemes, which is never destroyed.
  static Context &getShared();

  operator MlirContext() const { return context; }
  MlirType parseType(const std::string &text);
  /// Throws the errors since the last call.
  [[noreturn]] void fail();

  std::vector<std::string> remarks;

private:
  MlirContext context;
  std::string errors;
};

using Borrowed = nb::ndarray<nb::ro, nb::c_contig>;

/// NumPy has no bf16, so both ways a uint16 stands for its bits.
FpqArray view(const Borrowed &array);
std::vector<FpqArray> view(const std::vector<Borrowed> &arrays);

/// Where a call's results are, and how Python gets them.
struct Delivery {
  enum class Form : uint8_t { NumPy, Capsule, DLPack };

  Form form = Form::NumPy;
  /// A GPU's ordinal, or -1.
  int device = -1;
  uintptr_t stream = 0;
  /// If set, a call takes its results and workspace from this `Memory`.
  nb::object memory;

  void useStream() const;
  /// Returns a view that keeps `owner` alive.
  nb::object share(const FpqArray &array, nb::handle owner) const;
  /// Takes the arrays over.
  nb::object deliver(const FpqArray &array) const;
  nb::list deliver(const std::vector<FpqArray> &arrays) const;
};

/// The buffers that one call takes from its delivery's `memory`.
class CallerMemory {
public:
  explicit CallerMemory(const Delivery &call) : call(call) {}

  /// Runs `work` with the GIL, since it calls Python, and throws its error.
  void run(const std::function<FpqError()> &work);
  /// Takes a result over.
  nb::object deliver(FpqArray &array, const Delivery &delivery);

private:
  void *allocate(int64_t bytes) noexcept;

  const Delivery &call;
  /// Each one's size and owner, by its address.
  std::map<uintptr_t, std::pair<int64_t, nb::object>> buffers;
  std::exception_ptr failure;
};

/// Returns the fields of Python's `ValueType`.
nb::tuple describeType(MlirType type);
/// Returns a scheme's name or spelling, or None for a null attribute.
nb::object describeScheme(MlirAttribute scheme);

void bindArrays(nb::module_ &module);
void bindCodec(nb::module_ &module);
void bindLayers(nb::module_ &module);
void bindModule(nb::module_ &module);
void bindTypes(nb::module_ &module);

} // namespace mlir::fpq::python

#endif // FPQ_PYTHON_NATIVE_NATIVE_H
