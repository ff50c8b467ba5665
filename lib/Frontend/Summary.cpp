//===- Summary.cpp - What became of a module's weights --------------------===//

#include "Summary.h"

#include "Weight.h"
#include "fpq/Support/Text.h"

#include "llvm/Support/FormatVariadic.h"

#include <map>

using namespace mlir;
using namespace mlir::fpq;

Summary::Summary(ModuleOp module, ArrayRef<Candidate> candidates)
    : module(module) {
  for (const Candidate &candidate : candidates)
    if (candidate.source)
      sources.insert(candidate.source);
  for (const Constant &constant : listConstants())
    bytesBefore += constant.bytes;
}

SmallVector<Summary::Constant> Summary::listConstants() const {
  SmallVector<Constant> constants;
  DenseSet<Attribute> seen;
  module->walk([&](Operation *op) {
    if (auto quantized = dyn_cast<ConstantOp>(op)) {
      QuantizedTensorType type = quantized.getType();
      if (seen.insert(quantized.getParts()).second)
        constants.push_back({op,
                             type.getLogicalType().getNumElements(),
                             type.getByteSize(),
                             {}});
      return;
    }
    ElementsAttr value =
        op->getNumResults() == 1 ? getDenseValue(op->getResult(0)) : nullptr;
    // Unless it is a weight, a splat is one number, such as the start of a sum.
    if (!value || !isa<RankedTensorType>(value.getType()) ||
        !value.getElementType().isIntOrFloat() ||
        (isa<SplatElementsAttr>(value) && !sources.contains(value)) ||
        !seen.insert(value).second)
      return;
    Type type = value.getElementType();
    int64_t count = value.getNumElements(),
            width = type.getIntOrFloatBitWidth();
    constants.push_back({op, count, llvm::divideCeilSigned(count * width, 8),
                         isa<FloatType>(type) && width > 8 ? value : nullptr});
  });
  return constants;
}

/// Returns the first op that does more with `value` than to move its elements.
static Operation *findReader(Value value) {
  Operation *reader = nullptr;
  while (!value.use_empty()) {
    reader = *value.user_begin();
    if (auto body = reader->getParentOfType<linalg::LinalgOp>())
      return body;
    if (reader->getNumResults() != 1 ||
        !ConstantView::trace(reader->getResult(0)))
      break;
    value = reader->getResult(0);
  }
  return reader;
}

static std::string explainFloats(Operation *constant, ElementsAttr value,
                                 ArrayRef<Candidate> candidates) {
  bool isQuantized = false;
  for (const Candidate &candidate : candidates) {
    if (candidate.source == value && !candidate.reason.empty())
      return candidate.label.substr(0, candidate.label.find(' ')) +
             " is left alone: " + candidate.reason;
    isQuantized |= candidate.source == value;
  }
  Operation *reader = findReader(constant->getResult(0));
  if (!reader)
    return "nothing reads it";
  return ("'" + reader->getName().getStringRef() +
          (isQuantized ? "' reads it too"
                       : "' reads it, and not as a weight or a table"))
      .str();
}

static std::string countKinds(ArrayRef<Candidate> candidates,
                              bool countsLookups) {
  using Kind = Candidate::Kind;
  SmallVector<std::string> counts;
  for (auto [kind, name] : {std::pair(Kind::Matmul, "matmuls"),
                            std::pair(Kind::Convolution, "convolutions"),
                            std::pair(Kind::Lookup, "lookups")}) {
    int64_t all = 0, quantized = 0;
    for (const Candidate &candidate : candidates) {
      all += candidate.kind == kind ? 1 : 0;
      quantized += candidate.kind == kind && candidate.reason.empty() ? 1 : 0;
    }
    if (kind == Kind::Matmul ||
        (all > 0 && (kind != Kind::Lookup || countsLookups)))
      counts.push_back(llvm::formatv("{0} of {1} {2}", quantized, all, name));
  }
  return llvm::join(counts, ", ");
}

void Summary::emit(ArrayRef<Candidate> candidates, bool countsLookups) const {
  DenseSet<Attribute> quantized;
  for (const Candidate &candidate : candidates)
    if (candidate.source && candidate.reason.empty())
      quantized.insert(candidate.source);
  SmallVector<Constant> constants = listConstants();
  int64_t bytes = 0, elements = 0;
  for (const Constant &constant : constants) {
    bytes += constant.bytes;
    // A float copy takes room, but has no more weights.
    elements += quantized.contains(constant.floats) ? 0 : constant.elements;
  }
  auto ratio = [](int64_t a, int64_t b) {
    return static_cast<double>(a) / static_cast<double>(b);
  };
  std::string line = "quantized " + countKinds(candidates, countsLookups);
  if (elements > 0)
    line += llvm::formatv(
        ": {0} bytes of weights became {1} bytes, {2:F2} bits per weight",
        bytesBefore, bytes, 8 * ratio(bytes, elements));
  Location loc = getFileLoc(module);
  emitRemark(loc) << line;

  constexpr size_t kMaxListed = 5;
  llvm::erase_if(constants, [&](const Constant &constant) {
    return !constant.floats || constant.bytes == 0 ||
           ratio(constant.bytes, bytes) < 0.01;
  });
  // Equals keep the module's order.
  std::multimap<int64_t, Constant, std::greater<>> largest;
  for (const Constant &constant : constants)
    largest.emplace(constant.bytes, constant);
  for (auto [rank, constant] :
       llvm::enumerate(llvm::make_second_range(largest))) {
    if (rank == kMaxListed)
      break;
    StringRef name = getConstantName(constant.op);
    emitRemark(loc) << escapeText(
        llvm::formatv("{0} bytes ({1:P0}) stay in {2}{3}, since {4}",
                      constant.bytes, ratio(constant.bytes, bytes),
                      name.empty() ? "" : name.str() + " : ",
                      constant.floats.getType(),
                      explainFloats(constant.op, constant.floats, candidates))
            .str());
  }
}
