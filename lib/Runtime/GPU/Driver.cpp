//===- Driver.cpp - The CUDA driver, loaded when needed -------------------===//

#include "Driver.h"

#include <dlfcn.h>

#include <string>
#include <unordered_map>

using namespace mlir::fpq;

static void *openDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library)
    throw cuda::Error(std::string("found no NVIDIA driver: ") + dlerror());
  return library;
}

void *cuda::findFunction(const char *name) {
  static void *library = openDriver();
  // Names are literals, so their addresses tell them apart.
  static thread_local std::unordered_map<const char *, void *> functions;
  void *&function = functions[name];
  if (!function)
    function = dlsym(library, name);
  if (!function)
    throw Error(std::string("the NVIDIA driver is too old: it lacks ") + name);
  return function;
}

void cuda::check(int status, const char *what) {
  if (status == 0)
    return;
  const char *text = nullptr;
  Function<int, const char **>("cuGetErrorString").getStatus(status, &text);
  throw Error(std::string(what) +
              " failed: " + (text ? text : "unknown error") + " (CUDA error " +
              std::to_string(status) + ")");
}
