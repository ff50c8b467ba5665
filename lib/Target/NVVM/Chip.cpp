//===- Chip.cpp - The table of NVIDIA chips -------------------------------===//

#include "fpq/Target/NVVM/Chip.h"

#include "fpq/Dialect/FPQ.h"
#include "fpq/Target/NVVM/Passes.h"

#include "llvm/ADT/StringExtras.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_SETCHIPPASS
#include "fpq/Target/NVVM/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static constexpr int kAda = Chip::MmaSync | Chip::FP8;
static constexpr int kBlackwell =
    kAda | Chip::TMA | Chip::BlockScaled | Chip::CtaCopies;

// PTX 8.4 needs a driver from 550 on, and 8.8 one from 575 on.
static constexpr Chip kChips[] = {
    {"sm_75", 75, "+ptx84", 40, 64 << 10, 0},
    {"sm_80", 80, "+ptx84", 108, 163 << 10, Chip::MmaSync},
    {"sm_86", 86, "+ptx84", 84, 99 << 10, Chip::MmaSync},
    {"sm_89", 89, "+ptx84", 128, 99 << 10, kAda},
    {"sm_90a", 90, "+ptx84", 132, 227 << 10, kAda | Chip::TMA | Chip::Wgmma},
    {"sm_100a", 100, "+ptx88", 148, 227 << 10, kBlackwell | Chip::Tcgen05},
    {"sm_103a", 103, "+ptx88", 148, 227 << 10, kBlackwell | Chip::Tcgen05},
    {"sm_120a", 120, "+ptx88", 170, 99 << 10, kBlackwell},
    {"sm_121a", 121, "+ptx88", 48, 99 << 10, kBlackwell},
};

/// Pairs a chip that has no row with the one whose PTX it runs.
static constexpr std::pair<int, int> kFallbacks[] = {
    {87, 86}, {88, 86}, {101, 89}, {110, 89}};

llvm::Expected<Chip> Chip::get(StringRef name) {
  int capability = 0;
  StringRef rest = name;
  bool isNamed =
      rest.consume_front("sm_") && !rest.consumeInteger(10, capability) &&
      (rest.empty() || (capability >= 90 && (rest == "a" || rest == "f")));
  SmallVector<std::string> names;
  // A chip that is later than all here runs the PTX of the last plain one.
  if (capability > std::rbegin(kChips)->capability)
    capability = 89;
  for (auto [own, fallback] : kFallbacks)
    capability = capability == own ? fallback : capability;
  for (const Chip &chip : kChips) {
    if (isNamed && chip.capability == capability)
      return chip;
    names.push_back(chip.target.str());
  }
  if (isNamed && capability < kChips[0].capability)
    return llvm::createStringError("chip '" + name +
                                   "' is too old; fpq needs " +
                                   kChips[0].target + " or later");
  for (auto [own, fallback] : kFallbacks)
    names.push_back("sm_" + std::to_string(own));
  return llvm::createStringError(
      "unknown chip '" + name + "'; the known ones are " +
      llvm::join(names, ", ") + ", and any later one");
}

FailureOr<Chip> Chip::get(ModuleOp module) {
  auto name = module->getAttrOfType<StringAttr>(kAttrName);
  return diagnose(get(name ? name.getValue() : ""),
                  [&] { return emitError(getFileLoc(module)); });
}

bool Chip::converts(const Element &element) const {
  StringRef name = element.getName();
  if (name == "f8E4M3FN" || name == "f8E5M2")
    return has(FP8);
  return element.getKind() == Element::Kind::Float &&
         element.getBitWidth() < 8 && has(BlockScaled);
}

namespace {
struct SetChipPass : fpq::impl::SetChipPassBase<SetChipPass> {
  using Base::Base;

  void runOnOperation() override {
    getOperation()->setAttr(Chip::kAttrName,
                            StringAttr::get(&getContext(), chip));
    if (failed(Chip::get(getOperation())))
      signalPassFailure();
  }
};
} // namespace
