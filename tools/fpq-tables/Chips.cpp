//===- Chips.cpp - The tables of docs/gpu.md ------------------------------===//

#include "Chips.h"

#include "fpq/Target/NVVM/Chip.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace mlir::fpq;

namespace {
/// NVIDIA's published limits: dense TFLOP/s with f32 sums, and TB/s.
struct Card {
  StringRef chip, name;
  double halves, bytes, nibbles, memory;
};

struct Pairing {
  StringRef weights, activations;
};
} // namespace

static constexpr Card kCards[] = {
    {"sm_89", "RTX 4090", 165, 330, 0, 1.008},
    {"sm_90a", "H100 SXM", 989, 1979, 0, 3.35},
    {"sm_100a", "B200", 2250, 4500, 9000, 8},
    {"sm_120a", "RTX 5090", 210, 419, 1676, 1.792}};

static SmallVector<ScheduleSummary> describe(Pairing pairing, StringRef chip) {
  ExitOnError check;
  return describeSchedules(check(Scheme::lookup(pairing.weights)),
                           check(Scheme::lookup(pairing.activations)),
                           check(Chip::get(chip)));
}

void printInstructions(raw_ostream &os) {
  constexpr Pairing kPairings[] = {{"mxfp4", "bf16"},
                                   {"nf4", "f16"},
                                   {"fp8_row", "fp8_row"},
                                   {"fp8_block", "fp8_group"},
                                   {"nvfp4", "nvfp4"},
                                   {"mxfp4", "mxfp4"},
                                   {"mxfp4", "mxfp6_e3m2"},
                                   {"mxfp4", "mxfp8_e4m3"},
                                   {"mxfp8_e4m3", "mxfp8_e4m3"},
                                   {"nvfp4", "mxfp8_e4m3"}};
  constexpr StringRef kChips[] = {"sm_80", "sm_89", "sm_90a", "sm_100a",
                                  "sm_120a"};
  os << "| Weights x activations | " << join(ArrayRef(kChips), " | ")
     << " |\n|---|---|---|---|---|---|\n";
  for (Pairing pairing : kPairings) {
    os << formatv("| `{0}` x `{1}` |", pairing.weights, pairing.activations);
    for (StringRef chip : kChips) {
      SmallVector<ScheduleSummary> schedules = describe(pairing, chip);
      llvm::SetVector<StringRef> names;
      for (const ScheduleSummary &schedule : schedules)
        if (schedule.maxRows > 0)
          names.insert(schedule.instruction);
      os << " " << join(names, ", ") << " " << schedules[0].operands << " |";
    }
    os << "\n";
  }
  os << "| How it was checked |";
  for ([[maybe_unused]] StringRef chip : kChips)
    os << " emulated, assembled |";
  os << "\n";
}

void printSchedules(raw_ostream &os) {
  os << "| Card | Weights x activations | M up to | Tile, M x N x K | Stages | "
        "Bytes a step | "
        "Operations a step | Per byte of weights | The card's | Limit |\n"
        "|---|---|--:|---|--:|--:|--:|--:|--:|---|\n";
  for (const Card &card : kCards) {
    for (auto [pairing, peak] :
         {std::pair(Pairing{"mxfp4", "bf16"}, card.halves),
          std::pair(Pairing{"fp8_block", "fp8_group"}, card.bytes),
          std::pair(Pairing{"nvfp4", "nvfp4"}, card.nibbles)}) {
      for (const ScheduleSummary &s : describe(pairing, card.chip)) {
        if (s.maxRows == 0 || peak == 0)
          continue;
        int64_t operations = 2 * s.rows * s.columns * s.step;
        double intensity = double(operations) / s.weightBytes,
               balance = peak / card.memory;
        bool isLast = s.maxRows > INT32_MAX;
        os << formatv(
            "| {0} | `{1}` x `{2}` | {3} | {4} x {5} x {6} | {7} | {8} | {9} | "
            "{10:F0} | {11:F0} | {12} |\n",
            card.name, pairing.weights, pairing.activations,
            isLast ? "any" : std::to_string(s.maxRows), s.rows, s.columns,
            s.step, s.stages, s.weightBytes + s.activationBytes, operations,
            intensity, balance, intensity < balance ? "memory" : "arithmetic");
      }
    }
  }
}
