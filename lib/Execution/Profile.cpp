//===- Profile.cpp - Where a function's time goes -------------------------===//

#include "fpq/Execution/Profile.h"

#include "fpq/Dialect/FPQ.h"
#include "fpq/Runtime/Gpu.h"
#include "fpq/Support/Text.h"

#include "mlir/Support/DebugStringHelper.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::formatv;

static thread_local Profile *currentProfile = nullptr;

Profile::Profile(ModuleOp module, bool isOnDevice) : isOnDevice(isOnDevice) {
  for (auto entry : module->getAttrOfType<ArrayAttr>(kLaunchesAttr)
                        .getAsRange<DictionaryAttr>()) {
    Launch &launch = launches.emplace_back();
    launch.layer = entry.getAs<StringAttr>("layer").str();
    launch.kernel = entry.getAs<StringAttr>("kernel").str();
    if (Attribute plan = entry.get("plan"))
      launch.plan = debugString(plan);
    if (auto place = entry.getAs<LocationAttr>("location")
                         .findInstanceOf<FileLineColLoc>())
      launch.location = formatv("{0}:{1}:{2}", place.getFilename().getValue(),
                                place.getLine(), place.getColumn());
  }
  currentProfile = this;
}

Profile::~Profile() { currentProfile = nullptr; }

void Profile::startTimer() {
  if (currentProfile)
    currentProfile->start = Clock::now();
}

void Profile::stopTimer(int64_t launch) {
  if (!currentProfile)
    return;
  if (currentProfile->isOnDevice)
    fpqGpuSynchronize();
  Launch &entry = currentProfile->launches[launch];
  ++entry.calls;
  entry.milliseconds += std::chrono::duration<double, std::milli>(
                            Clock::now() - currentProfile->start)
                            .count();
}

std::vector<Profile::Launch> Profile::getSorted() const {
  std::vector<Launch> sorted = launches;
  llvm::erase_if(sorted, [](const Launch &each) { return each.calls == 0; });
  llvm::sort(sorted, [](const Launch &a, const Launch &b) {
    return a.milliseconds > b.milliseconds;
  });
  return sorted;
}

void Profile::printTable(raw_ostream &os, int64_t runs,
                         double milliseconds) const {
  auto printTime = [&](double time, int64_t calls) -> raw_ostream & {
    return os << formatv("{0,10:F4} {1,7:P1} {2,6}  ",
                         time / static_cast<double>(runs), time / milliseconds,
                         calls / runs);
  };
  std::vector<Launch> sorted = getSorted();
  llvm::MapVector<StringRef, Launch> kernels;
  double between = milliseconds;
  os << "        ms   share  calls  layer, location, kernel and plan\n";
  for (const Launch &launch : sorted) {
    auto fields = llvm::filter_to_vector(
        ArrayRef<StringRef>{launch.layer, launch.location, launch.kernel,
                            launch.plan},
        [](StringRef field) { return !field.empty(); });
    printTime(launch.milliseconds, launch.calls)
        << escapeText(llvm::join(fields, "  ")) << "\n";
    kernels[launch.kernel].calls += launch.calls;
    kernels[launch.kernel].milliseconds += launch.milliseconds;
    between -= launch.milliseconds;
  }

  auto totals = kernels.takeVector();
  llvm::sort(totals, [](const auto &a, const auto &b) {
    return a.second.milliseconds > b.second.milliseconds;
  });
  os << "\n        ms   share  calls  kernel, over all layers\n";
  for (const auto &[kernel, total] : totals)
    printTime(total.milliseconds, total.calls) << escapeText(kernel) << "\n";
  printTime(between, runs) << "(between kernels)\n";
  printTime(milliseconds, runs)
      << "(in all; the mean of " << runs << " calls)\n";
}

void Profile::printJSON(raw_ostream &os, int64_t runs,
                        double milliseconds) const {
  auto toText = [](const std::string &text) -> llvm::json::Value {
    if (text.empty())
      return nullptr;
    return escapeText(text);
  };
  auto count = static_cast<double>(runs);
  llvm::json::Array kernels;
  for (const Launch &launch : getSorted())
    kernels.push_back(
        llvm::json::Object{{"layer", toText(launch.layer)},
                           {"location", toText(launch.location)},
                           {"kernel", toText(launch.kernel)},
                           {"plan", toText(launch.plan)},
                           {"calls", launch.calls / runs},
                           {"ms", launch.milliseconds / count},
                           {"share", launch.milliseconds / milliseconds}});
  os << llvm::json::Value(llvm::json::Object{{"runs", runs},
                                             {"total_ms", milliseconds / count},
                                             {"kernels", std::move(kernels)}})
     << "\n";
}
