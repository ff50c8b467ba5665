//===- Processors.cpp - How many threads can run at once ------------------===//

#include "fpq/Runtime/Runtime.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>

/// Returns how many processors' time the group may use, or 0 for no limit.
static double readQuota(const std::string &cgroup) {
  double quota = 0, period = 0;
  std::ifstream(cgroup + "/cpu.max") >> quota >> period;
  std::ifstream(cgroup + "/cpu/cpu.cfs_quota_us") >> quota;
  std::ifstream(cgroup + "/cpu/cpu.cfs_period_us") >> period;
  return quota > 0 && period > 0 ? quota / period : 0;
}

int mlir::fpq::countProcessors(const char *cgroup) {
  cpu_set_t allowed;
  double count = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : std::max(1U, std::thread::hardware_concurrency());
  // Threads beyond a container's quota would spend it on polling.
  double quota = std::ceil(readQuota(cgroup));
  return static_cast<int>(quota > 0 ? std::min(count, quota) : count);
}
