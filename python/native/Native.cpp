//===- Native.cpp - The module, its errors and its threads ----------------===//

#include "Native.h"

#include "mlir-c/Diagnostics.h"

#include <pthread.h>

using namespace mlir::fpq;
using namespace mlir::fpq::python;

void python::check(FpqError error) {
  if (!error)
    return;
  std::string message = fpqErrorGetMessage(error);
  fpqErrorDestroy(error);
  throw Error(message);
}

/// Raises `type`, which takes the lines of a message and escapes them.
static void translateError(const std::exception_ptr &thrown, void *type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error &error) {
    // A name in the message need not be UTF-8.
    nb::object text =
        nb::bytes(error.what()).attr("decode")("utf-8", "backslashreplace");
    nb::handle errorType(static_cast<PyObject *>(type));
    PyErr_SetObject(errorType.ptr(),
                    errorType(*text.attr("split")("\n")).ptr());
  }
}

static std::shared_mutex forkMutex;

UnlockedScope::UnlockedScope() : forkLock(forkMutex) {}

static void handleForks() {
  // The child's thread has another ID, so it cannot unlock the mutex.
  pthread_atfork([] { forkMutex.lock(); }, [] { forkMutex.unlock(); },
                 [] { new (&forkMutex) std::shared_mutex(); });
}

void python::append(MlirStringRef piece, void *text) {
  static_cast<std::string *>(text)->append(piece.data, piece.length);
}

/// A context's own threads would not survive a fork, so it compiles with none.
static MlirContext createContext() {
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  fpqRegisterDialects(registry);
  fpqRegisterSingleModuleExtension(registry);
  MlirContext context =
      mlirContextCreateWithRegistry(registry, /*threadingEnabled=*/false);
  mlirDialectRegistryDestroy(registry);
  return context;
}

Context::Context() : context(createContext()) {
  auto handle = [](MlirDiagnostic diagnostic, void *data) {
    auto *self = static_cast<Context *>(data);
    std::string text = print(mlirDiagnosticPrint, diagnostic);
    if (mlirDiagnosticGetSeverity(diagnostic) != MlirDiagnosticError)
      self->remarks.push_back(text);
    else if (self == &getShared())
      self->errors += text + "\n";
    else
      self->errors +=
          print(mlirLocationPrint, mlirDiagnosticGetLocation(diagnostic)) +
          ": " + text + "\n";
    return mlirLogicalResultSuccess();
  };
  mlirContextAttachDiagnosticHandler(context, handle, this, nullptr);
}

Context &Context::getShared() {
  static Context *shared = [] {
    auto *created = new Context();
    // This turns on its locks, since the codec makes types without the GIL.
    mlirContextEnableMultithreading(*created, true);
    mlirDialectHandleLoadDialect(mlirGetDialectHandle__fpq__(), *created);
    return created;
  }();
  return *shared;
}

MlirType Context::parseType(const std::string &text) {
  MlirType type = mlirTypeParseGet(context, wrap(text));
  if (mlirTypeIsNull(type))
    fail();
  return type;
}

void Context::fail() {
  std::string message = std::exchange(errors, "");
  throw Error(message.substr(0, message.size() - 1));
}

namespace {
/// The entry points of a host's OpenMP, whose threads would fight with a pool
/// of fpq's.
struct OpenMP {
  void (*parallel)(void (*)(void *), void *, unsigned, unsigned);
  int (*getThread)();
  int (*getThreads)();
};
} // namespace

static void loopOnOpenMP(void *context, void (*task)(void *, int64_t),
                         void *data, int64_t count) {
  const auto &openMP = *static_cast<OpenMP *>(context);
  auto runShare = [&] {
    int64_t thread = openMP.getThread(), threads = openMP.getThreads();
    for (int64_t i = count * thread / threads;
         i < count * (thread + 1) / threads; ++i)
      task(data, i);
  };
  openMP.parallel([](void *fn) { (*static_cast<decltype(runShare) *>(fn))(); },
                  &runShare, /*threads=*/0, /*flags=*/0);
}

NB_MODULE(_native, module) {
  nb::object error = nb::module_::import_("fpq._errors").attr("Error");
  nb::register_exception_translator(translateError, error.release().ptr());
  handleForks();
  // Kernels are cached until the process ends.
  nb::set_leak_warnings(false);
  fpqRegisterPasses();
  bindArrays(module);
  bindCodec(module);
  bindLayers(module);
  bindModule(module);
  bindTypes(module);

  module.def("get_processor", [] { return print(fpqPrintProcessor); });
  module.def("use_threads", [](int threads) {
    fpqUseLoop(nullptr, nullptr);
    fpqUseThreads(threads);
  });
  module.def("use_openmp",
             [](std::tuple<uintptr_t, uintptr_t, uintptr_t> addresses) {
               static OpenMP openMP;
               auto [parallel, getThread, getThreads] = addresses;
               uintptr_t entries[] = {parallel, getThread, getThreads};
               std::memcpy(&openMP, entries, sizeof(openMP));
               fpqUseLoop(loopOnOpenMP, &openMP);
             });
}
