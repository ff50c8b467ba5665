//===- Driver.h - The CUDA driver, loaded when needed -----------*- C++ -*-===//

#ifndef FPQ_LIB_RUNTIME_GPU_DRIVER_H
#define FPQ_LIB_RUNTIME_GPU_DRIVER_H

#include <stdexcept>

namespace mlir::fpq::cuda {

/// The runtime's entry points turn this into `fpqFail`.
using Error = std::runtime_error;

/// Returns a function of the driver, by its name in `cuda.h`.
void *findFunction(const char *name);
/// Throws unless `status` is success.
void check(int status, const char *what);

/// A function of the driver. Handles and device addresses are `void *`.
template <typename... Parameters>
class Function {
public:
  explicit constexpr Function(const char *name) : name(name) {}

  int getStatus(Parameters... arguments) const {
    return reinterpret_cast<int (*)(Parameters...)>(findFunction(name))(
        arguments...);
  }
  void operator()(Parameters... arguments) const {
    check(getStatus(arguments...), name);
  }

private:
  const char *name;
};

} // namespace mlir::fpq::cuda

#endif // FPQ_LIB_RUNTIME_GPU_DRIVER_H
