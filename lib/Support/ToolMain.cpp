//===- ToolMain.cpp - What the tools' mains share -------------------------===//

#include "fpq/Support/ToolMain.h"

#include "fpq/Support/Text.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Signals.h"

#include <unistd.h>

#include <csignal>
#include <ctime>

using namespace mlir;
using namespace mlir::fpq;

namespace {
/// Colours go around the escaping, straight to standard error.
class EscapingStream : public raw_ostream {
public:
  EscapingStream() : raw_ostream(/*unbuffered=*/true) {}

  bool has_colors() const override { return llvm::errs().has_colors(); }
  raw_ostream &changeColor(Colors color, bool bold, bool background) override {
    llvm::errs().changeColor(color, bold, background);
    return *this;
  }
  raw_ostream &resetColor() override {
    llvm::errs().resetColor();
    return *this;
  }

private:
  void write_impl(const char *data, size_t size) override {
    llvm::errs() << escapeText({data, size}, /*kept=*/"\n\t");
  }
  uint64_t current_pos() const override { return llvm::errs().tell(); }
};
} // namespace

raw_ostream &fpq::getTerminal() {
  static EscapingStream terminal;
  return terminal;
}

void fpq::setVersionPrinter() {
  llvm::cl::SetVersionPrinter([](raw_ostream &os) {
    os << "fpq " FPQ_VERSION ", on LLVM " LLVM_VERSION_STRING "\n";
  });
}

/// LLVM's report of a crash allocates and starts a symbolizer, so it waits for
/// ever if the crash was inside the allocator. A timer then kills the process.
static void limitCrashReports() {
  constexpr time_t kSeconds = 10;
  static timer_t timer;
  sigevent event = {};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0)
    return;
  auto startTimer = [](void *) {
    itimerspec once = {{0, 0}, {kSeconds, 0}};
    timer_settime(timer, 0, &once, nullptr);
  };
  llvm::sys::AddSignalHandler(startTimer, nullptr);
}

/// Nothing here may allocate, and no destructor may wait for another thread.
static void exitOutOfMemory(void *name, const char *, bool) {
  llvm::errs() << static_cast<const char *>(name) << ": error: out of memory\n";
  llvm::sys::RunInterruptHandlers();
  _exit(1);
}

ToolMain::ToolMain(const char *name, int &argc, char **&argv) : name(name) {
  // Handlers run in the order that they were added.
  limitCrashReports();
  init.emplace(argc, argv);
  llvm::install_bad_alloc_error_handler(exitOutOfMemory,
                                        const_cast<char *>(name));
}

int ToolMain::finish(llvm::Expected<bool> succeeded) const {
  if (succeeded)
    return *succeeded ? 0 : 1;
  getTerminal() << name << ": error: " << toString(succeeded.takeError())
                << "\n";
  return 1;
}

StringRef mlir::fpq::getPathFlag(StringRef name) {
  llvm::cl::Option *flag = llvm::cl::getRegisteredOptions().lookup(name);
  assert(flag && "upstream has renamed the flag");
  return static_cast<llvm::cl::opt<std::string> *>(flag)->getValue();
}
