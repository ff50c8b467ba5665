//===- fpq-tables.cpp - The generated tables of the manual ----------------===//

#include "fpq/Format/Codec.h"
#include "fpq/Target/CPU/Target.h"
#include "fpq/Target/NVVM/Target.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::formatv;
namespace cl = llvm::cl;

template <typename T>
static auto check(T result) {
  return llvm::ExitOnError("fpq-tables: error: ")(std::move(result));
}

//===----------------------------------------------------------------------===//
// Schemes
//===----------------------------------------------------------------------===//

static constexpr int64_t kSampleShape[] = {512, 1024};

/// Standard normal values that are the same with every C++ library.
static std::vector<float> drawSample() {
  auto uniform = [](uint64_t seed, uint64_t index) {
    return (getNoise(seed, index, llvm::identity()) + 0.5) * 0x1p-32;
  };
  std::vector<float> values(llvm::product_of(kSampleShape));
  for (auto [i, value] : llvm::enumerate(values))
    value = std::sqrt(-2 * std::log(uniform(1, i))) *
            std::cos(2 * llvm::numbers::pi * uniform(2, i));
  return values;
}

static std::string measureDecibels(const Scheme &scheme, ScaleRule rule,
                                   ArrayRef<float> values) {
  if (rule != ScaleRule::Floor && errorToBool(verifyScaleRule(rule, scheme)))
    return "";
  SmallVector<std::vector<char>> storage;
  for (const PartLayout &part : getPartLayouts(scheme, 2).toList(scheme))
    storage.emplace_back(part.getByteSize(kSampleShape));
  auto parts = llvm::map_to_vector(
      storage, [](std::vector<char> &part) { return part.data(); });
  std::vector<float> decoded(values.size());
  quantize(scheme, {rule}, kSampleShape, values,
           Parts<char *>::fromList(scheme, parts));
  dequantize(scheme, kSampleShape, Parts<const char *>::fromList(scheme, parts),
             decoded);
  double signal = 0, noise = 0;
  for (auto [exact, rounded] : llvm::zip_equal(values, decoded)) {
    signal += exact * exact;
    noise += (exact - rounded) * (exact - rounded);
  }
  return formatv("{0:F1}", 10 * std::log10(signal / noise));
}

static std::string describeScales(const Scheme &scheme) {
  const Element *scale = scheme.getScale();
  if (!scale)
    return "| none |";
  auto sizes = llvm::map_to_vector(scheme.getBlock(), [](int64_t size) {
    return size == Scheme::kWholeDim ? "all" : std::to_string(size);
  });
  std::string text = llvm::join(sizes, " x ") + " | " + scale->getName().str();
  if (scheme.hasGlobalScale())
    text += ", and one f32";
  if (int64_t run = scheme.getNestedRun())
    text += formatv(" as 8 bits, and an f32 per {0}", run);
  if (scheme.hasOffsets())
    text += " with an offset";
  if (int64_t size = scheme.getSuperBlockSize())
    text += formatv(", under f16 per {0}", size);
  if (scheme.hasFittedScales())
    return text + " | [fitted](#fitted-scales)";
  if (scale->getKind() == Element::Kind::PowerOfTwo)
    return text + " | `floor`";
  return text + formatv(" | amax / {0}", scheme.getElement().getMax()).str();
}

static void printSchemes(raw_ostream &os) {
  constexpr int64_t kSide = 4096;
  std::vector<float> sample = drawSample();
  os << "| Scheme | Element | Bits | Block | Scale | Default rule "
        "| Bits per weight | dB | dB with `mse` |\n"
        "|---|---|--:|---|---|---|--:|--:|--:|\n";
  for (StringRef name : Scheme::getNames()) {
    Scheme scheme = check(Scheme::lookup(name));
    os << formatv("| `{0}` | {1} | {2} | {3} | {4:F3} | {5} | {6} |\n", name,
                  scheme.getElement().getName(),
                  scheme.getElement().getBitWidth(),
                  StringRef(describeScales(scheme)).rtrim('0').rtrim('.'),
                  8.0 * getStoredBytes(scheme, {kSide, kSide}) / kSide / kSide,
                  measureDecibels(scheme, ScaleRule::Floor, sample),
                  measureDecibels(scheme, ScaleRule::MSE, sample));
  }
}

//===----------------------------------------------------------------------===//
// Targets
//===----------------------------------------------------------------------===//

static PlannedProduct plan(const Target &target, StringRef weights,
                           StringRef activations) {
  static MLIRContext context;
  return PlannedProduct::get(target, check(Scheme::lookup(weights)),
                             check(Scheme::lookup(activations)), &context);
}

static void printTargets(raw_ostream &os) {
  constexpr std::pair<StringRef, StringRef> kProcessors[] = {
      {"x86_64", "znver4"},         {"x86_64", "cascadelake"},
      {"x86_64", "skylake-avx512"}, {"x86_64", "alderlake"},
      {"x86_64", "haswell"},        {"aarch64", "neoverse-v1"},
      {"aarch64", "cortex-a76"},    {"aarch64", "cortex-a53"}};
  SmallVector<Processor> processors;
  std::string rule = "|---|";
  os << "| Weights |";
  for (auto [architecture, cpu] : kProcessors) {
    processors.push_back(
        check(Processor::get(cpu, architecture.str() + "-linux-gnu")));
    os << " " << cpu << " |";
    rule += "---|";
  }
  os << "\n" << rule << "\n";

  for (StringRef name : Scheme::getNames()) {
    os << "| `" << name << "` |";
    for (const Processor &processor : processors) {
      SetVector<StringRef> engines;
      for (StringRef activations : {"int8", "bf16", "f16"})
        engines.insert(
            plan(CPUTarget(processor), name, activations).plan.getEngine());
      os << " " << llvm::join(engines, ", ") << " |";
    }
    os << "\n";
  }
}

namespace {
struct Pairing {
  StringRef weights, activations;
};
} // namespace

static std::unique_ptr<ProductLowering> lower(Pairing pairing, StringRef chip) {
  return plan(NVVMTarget(check(Chip::get(chip))), pairing.weights,
              pairing.activations)
      .lowering;
}

static void printInstructions(raw_ostream &os) {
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
  os << "| Weights x activations | " << llvm::join(ArrayRef(kChips), " | ")
     << " |\n|---|---|---|---|---|---|\n";
  for (Pairing pairing : kPairings) {
    os << formatv("| `{0}` x `{1}` |", pairing.weights, pairing.activations);
    for (StringRef chip : kChips) {
      std::unique_ptr<ProductLowering> lowering = lower(pairing, chip);
      // The name of a schedule ends in that of its instruction.
      SetVector<StringRef> names;
      for (const ProductLowering::Candidate &each : lowering->candidates)
        if (each.defaultRows > 0)
          names.insert(each.schedule.getName().strref().rsplit('_').second);
      os << " " << llvm::join(names, ", ") << " " << lowering->operandKind
         << " |";
    }
    os << "\n";
  }
  os << "| How it was checked |";
  for ([[maybe_unused]] StringRef chip : kChips)
    os << " emulated, assembled |";
  os << "\n";
}

//===----------------------------------------------------------------------===//
// Value grids
//===----------------------------------------------------------------------===//

static void drawGrids(raw_ostream &os) {
  constexpr int kCentre = 450, kRadius = 330, kRowHeight = 28;
  SmallVector<Element> elements;
  for (StringRef name : Scheme::getNames()) {
    Element element = check(Scheme::lookup(name)).getElement();
    if (element.getBitWidth() <= 8 &&
        llvm::none_of(elements, [&](const Element &e) {
          return e.getName() == element.getName();
        }))
      elements.push_back(element);
  }
  llvm::sort(elements, [](const Element &a, const Element &b) {
    return std::pair(a.getBitWidth(), a.getName()) <
           std::pair(b.getBitWidth(), b.getName());
  });

  os << formatv("<svg xmlns='http://www.w3.org/2000/svg' width='800' "
                "height='{0}' font-family='monospace' font-size='14'>\n"
                "<rect width='100%' height='100%' fill='white'/>\n",
                (elements.size() + 1) * kRowHeight);
  for (auto [row, element] : llvm::enumerate(elements)) {
    size_t y = (row + 1) * kRowHeight;
    os << formatv("<text x='8' y='{0}'>{1}</text><path stroke='#1f5fa8' d='",
                  y + 5, element.getName());
    for (float value : element.getValueTable())
      if (std::abs(value) <= element.getMax())
        os << formatv("M{0:F1} {1}v16",
                      kCentre + kRadius * value / element.getMax(), y - 8);
    os << "'/>\n";
  }
  os << "</svg>\n";
}

int main(int argc, char **argv) {
  cl::opt<std::string> path(cl::Positional, cl::desc("[page]"));
  cl::ParseCommandLineOptions(
      argc, argv,
      "Prints a page with its tables renewed, or with none the value grids\n");
  if (path.empty()) {
    drawGrids(llvm::outs());
    return 0;
  }
  // A table follows its comment, and ends at a blank line.
  auto file = check(errorOrToExpected(llvm::MemoryBuffer::getFile(path)));
  StringRef rest = file->getBuffer();
  for (auto [comment, print] :
       {std::pair("<!-- generated: schemes -->\n", &printSchemes),
        std::pair("<!-- generated: targets -->\n", &printTargets),
        std::pair("<!-- generated: instructions -->\n", &printInstructions)}) {
    if (!rest.contains(comment))
      continue;
    auto [before, after] = rest.split(comment);
    llvm::outs() << before << comment;
    print(llvm::outs());
    rest = after.substr(after.find("\n\n") + 1);
  }
  llvm::outs() << rest;
  return 0;
}
