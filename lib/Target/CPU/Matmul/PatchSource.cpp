//===- PatchSource.cpp - Gathers a convolution's rows ---------------------===//
//
// A row of patches is made of *segments*, each of which is contiguous in the
// input: the channels of one tap, or if the last dimension is not dilated,
// those of all taps along it. Padding cuts a segment short at either end.
//
//===----------------------------------------------------------------------===//

#include "ActivationSource.h"
#include "fpq/Builder/Patches.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

namespace {
class PatchSource : public ActivationSource {
public:
  PatchSource(LaunchedKernel &kernel, PatchesOp op, int64_t runLength)
      : op(op), input(kernel.addInput(op.getInput())),
        channels(op.getInput().getType().getShape().back()),
        tapsPerSegment(op.getDilations().back() == 1 ? op.getWindow().back()
                                                     : 1) {
    length = runLength;
    ImplicitLocOpBuilder &caller = kernel.caller;
    Exprs all = toIndices(caller, op.getMixedSizes());
    assertValidShape(caller, all, "fpq.patches");
    for (auto [dim, size] : llvm::enumerate(ArrayRef(all).drop_back())) {
      sizes.push_back(kernel.addSize(size));
      inputSizes.push_back(
          kernel.addSize(emitSize(caller, op.getInput(), dim)));
    }
  }

  Run read(Expr row, Expr k, Expr depth) const override {
    Exprs position = emitIndicesAt(row, sizes);
    Expr values = Expr::getConstant(
        k.getBuilder(), VectorType::get(length, op.getType().getElementType()),
        0);
    int64_t segmentLength = tapsPerSegment * channels;
    Expr first = k / segmentLength;
    if (segmentLength % length == 0)
      return {addSegment(values, position, first, k).toF32(), {}};
    Expr end = ceilDiv(min(k + length, depth), segmentLength);
    values =
        emitLoop(first, end, 1, values, [&](Expr segment, const Exprs &run) {
          return Exprs{addSegment(run[0], position, segment, k)};
        })[0];
    return {values.toF32(), {}};
  }

private:
  /// Fills in the lanes that `segment` has of the run that starts at `k`.
  Expr addSegment(Expr values, ArrayRef<Expr> position, Expr segment,
                  Expr k) const {
    Exprs indices = locateTap(op, position, segment * tapsPerSegment);
    // Where the run starts, in the segment and in the input's last dimensions.
    // Either may be negative.
    Expr inSegment = k - segment * (tapsPerSegment * channels);
    Expr inLine = indices.back() * channels + inSegment;
    Expr segmentRoom = tapsPerSegment * channels - inSegment;
    Expr lineRoom = inputSizes.back() * channels - inLine;
    Expr begin = max(clampSigned(0 - inSegment, length),
                     clampSigned(0 - inLine, length));
    Expr end =
        min(clampSigned(segmentRoom, length), clampSigned(lineRoom, length));

    indices.back() = k.like(0);
    end = select(isInside(indices, inputSizes), end, 0);
    Expr line = emitFlatIndex(indices, llvm::map_to_vector(inputSizes, toSize));
    Pointer start =
        input + (line * channels + inLine) * (values.getBitWidth() / 8);
    auto loadPart = [&] {
      Expr lanes = Expr::getLaneIndices(k.getBuilder(), length);
      return Exprs{start.loadLanes(
          (begin.toInt(32) <= lanes) & (lanes < end.toInt(32)), values)};
    };
    return emitIf(
        isEqual(end - begin, length),
        [&] { return Exprs{start.load(values.getType())}; }, loadPart)[0];
  }

  mutable PatchesOp op;
  Pointer input;
  int64_t channels, tapsPerSegment;
  /// Of the result and of the input, without their last dimensions.
  Exprs sizes, inputSizes;
};
} // namespace

std::unique_ptr<ActivationSource>
cpu::makePatchSource(LaunchedKernel &kernel, PatchesOp op, int64_t length) {
  return std::make_unique<PatchSource>(kernel, op, length);
}
