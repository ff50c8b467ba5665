//===- Profile.h - Where a function's time goes -----------------*- C++ -*-===//

#ifndef FPQ_EXECUTION_PROFILE_H
#define FPQ_EXECUTION_PROFILE_H

#include "mlir/IR/BuiltinOps.h"

#include <chrono>

namespace mlir::fpq {

/// While this lives, it times the launches that its thread makes from code that
/// was compiled with `TargetOptions::profiles`.
class Profile {
public:
  /// Takes that code's lowered `module`. On a device it waits for each launch.
  Profile(ModuleOp module, bool isOnDevice);
  Profile(const Profile &) = delete;
  ~Profile();

  /// These print the means of `runs` calls, which took `milliseconds` in all.
  void printTable(raw_ostream &os, int64_t runs, double milliseconds) const;
  void printJSON(raw_ostream &os, int64_t runs, double milliseconds) const;

  /// What the code calls around each launch.
  static void startTimer();
  static void stopTimer(int64_t launch);

private:
  using Clock = std::chrono::steady_clock;

  struct Launch {
    std::string layer, location, kernel, plan;
    int64_t calls = 0;
    double milliseconds = 0;
  };

  /// Returns the launches that ran, slowest first.
  std::vector<Launch> getSorted() const;

  std::vector<Launch> launches;
  bool isOnDevice;
  Clock::time_point start;
};

} // namespace mlir::fpq

#endif // FPQ_EXECUTION_PROFILE_H
