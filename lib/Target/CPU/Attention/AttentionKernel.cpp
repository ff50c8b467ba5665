//===- AttentionKernel.cpp - What both schedules share --------------------===//

#include "AttentionKernel.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

// Upstream's polynomial takes twice as long, for arguments that cannot occur.
Expr cpu::emitSoftmaxWeights(Expr x) {
  // 2^f on [-1/2, 1/2], highest power first, within 2^-23 of it.
  constexpr float kCoefficients[] = {0.00132647273F, 0.00967151299F,
                                     0.0555073358F,  0.240222424F,
                                     0.693147004F,   1};
  Expr log2e = x.like(llvm::numbers::log2e);
  // The sum's low bits are the nearest integer, biased as an exponent is.
  constexpr float kShift = f32::kRoundingShift + f32::kBias;
  Expr rounded = multiplyAdd(x, log2e, x.like(kShift));
  Expr fraction = multiplyAdd(x, log2e, kShift - rounded);
  Expr power = x.like(kCoefficients[0]);
  for (float coefficient : llvm::drop_begin(kCoefficients))
    power = multiplyAdd(power, fraction, x.like(coefficient));
  return select(x < -100 * llvm::numbers::ln2, 0,
                power * (rounded.asInt(32) << f32::kMantissaBits).asF32());
}

AttentionKernel::AttentionKernel(const AttentionCall &call, StringRef name)
    : LaunchedKernel(call.builder, name),
      AttentionParameters(*this, call.op, call.shape), call(call),
      lanes(call.isa.lanes), f32(builder.getF32Type()),
      queries(*this, op.getQuery(), call.isa),
      keys(*this, op.getKey(), call.isa),
      values(*this, op.getValue(), call.isa) {}

Value AttentionKernel::launchTiles(Expr tiles, function_ref<void()> body) {
  std::string key = llvm::formatv(
      "{0} {1}",
      FunctionType::get(op.getContext(), op->getOperandTypes(), op.getType()),
      op->getAttrDictionary());
  LaunchOp launch = launchOnce(call.library, tiles, scratchBytes, key, body);
  launch->setAttr(kPlanAttr, op->getAttr(kPlanAttr));
  return launch.getResult(0);
}

Pointer AttentionKernel::allocate(int64_t bytes) {
  int64_t end = llvm::alignTo(scratchBytes + bytes, Pointer::kCacheLine);
  return scratch + std::exchange(scratchBytes, end);
}

void AttentionKernel::stageQuery(Expr member, Expr token,
                                 Pointer target) const {
  RowReader::Rows query =
      queries.locate(getQueryIndices(member, token), token.like(1), {}, 1);
  for (int64_t vector : llvm::seq(queries.countVectors()))
    (target + vector * lanes * 4)
        .store(queries.read(query, token.like(0), vector) * scale);
}

Expr AttentionKernel::loadMask(Expr member, Expr token, Expr key,
                               Expr count) const {
  return locateMask(member, token, key)
      .loadFirst(count, op.getMask().getType().getElementType(), lanes)
      .toF32();
}

void AttentionKernel::storeResult(Pointer result, Expr member, Expr token,
                                  int64_t vector, Expr sums) const {
  locateResult(result, member, token, token.like(vector * lanes))
      .storeFirst(token.like(values.length - vector * lanes),
                  sums.to(op.getType().getElementType()));
}
