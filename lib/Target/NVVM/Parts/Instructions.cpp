//===- Instructions.cpp - PTX instructions --------------------------------===//

#include "Instructions.h"

#include "fpq/Builder/Dialects.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

static Expr getI32(ImplicitLocOpBuilder &builder, int64_t value) {
  return Expr::getConstant(builder, builder.getI32Type(), value);
}

Exprs nvvm::unpackResults(ImplicitLocOpBuilder &builder, Value results) {
  Exprs fields;
  for (size_t i = 0;
       i < cast<LLVM::LLVMStructType>(results.getType()).getBody().size(); ++i)
    fields.emplace_back(builder,
                        LLVM::ExtractValueOp::create(builder, results, i));
  return fields;
}

Type nvvm::getResultsType(size_t count, Type type) {
  return LLVM::LLVMStructType::getLiteral(type.getContext(),
                                          SmallVector<Type>(count, type));
}

Exprs nvvm::emitInlinePtx(ImplicitLocOpBuilder &builder, size_t results,
                          StringRef text, ValueRange operands,
                          ArrayRef<std::string> constraints) {
  // Several instructions may write a result before all inputs are read.
  SmallVector<std::string> all(results, "=&f");
  llvm::append_range(all, constraints);
  auto op = LLVM::InlineAsmOp::create(
      builder, getResultsType(results, builder.getF32Type()), operands, text,
      llvm::join(all, ",") + ",~{memory}", /*has_side_effects=*/true,
      /*is_align_stack=*/false, LLVM::TailCallKind::None,
      /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr);
  return unpackResults(builder, op.getRes());
}

std::string nvvm::getPtxName(const Element &element) {
  StringRef name = element.getName();
  // As in f8E4M3FN.
  return element.getBitWidth() > 8 ? name.str() : name.substr(2, 4).lower();
}

//===----------------------------------------------------------------------===//
// Registers
//===----------------------------------------------------------------------===//

static Expr getSharedAddress(Pointer pointer) {
  Expr address = pointer.getAddress();
  return address.make<LLVM::PtrToIntOp>(address.getBuilder().getI32Type(),
                                        address);
}

Expr nvvm::describeMatrix(Pointer start, int64_t groupBytes) {
  Expr descriptor = ((getSharedAddress(start) & 0x3FFFF) >> 4).toInt(64);
  return descriptor |
         descriptor.likeBits(uint64_t(groupBytes >> 4) << 32 | 1 << 16);
}

Expr nvvm::shuffleXor(Expr value, int64_t mask) {
  Expr word = value.asInt(value.getBitWidth()).toInt(32);
  word = word.make<NVVM::ShflOp>(word.getType(), word.like(-1), word,
                                 word.like(mask), word.like(31),
                                 NVVM::ShflKind::bfly, UnitAttr());
  return word.toInt(value.getBitWidth()).bitcast(value.getType());
}

Expr nvvm::combineLanes(Expr value, int64_t lanes,
                        function_ref<Expr(Expr, Expr)> combine) {
  for (int64_t mask = 1; mask < lanes; mask *= 2)
    value = combine(value, shuffleXor(value, mask));
  return value;
}

Expr nvvm::permuteBytes(Expr low, Expr high, Expr selector) {
  return low.make<NVVM::PermuteOp>(low.getType(), low, high, selector,
                                   NVVM::PermuteMode::DEFAULT);
}

Exprs nvvm::convertPair(const Element &element, Expr first, Expr second) {
  ImplicitLocOpBuilder &builder = first.getBuilder();
  Type type = getTypeOf(element, builder.getContext());
  int width = element.getBitWidth();
  // The first operand goes in the upper half.
  Expr pair;
  if (width == 4)
    pair = first.make<NVVM::ConvertF32x2ToF4x2Op>(builder.getI8Type(), second,
                                                  first, /*relu=*/false, type);
  else if (width == 6)
    pair = first.make<NVVM::ConvertF32x2ToF6x2Op>(builder.getI16Type(), second,
                                                  first, /*relu=*/false, type);
  else
    pair = first.make<NVVM::ConvertF32x2ToF8x2Op>(
        builder.getI16Type(), second, first, NVVM::FPRoundingMode::RN,
        NVVM::SaturationMode::SATFINITE, /*relu=*/false, type);
  return {pair.toInt(32) & llvm::maxUIntN(width),
          pair.toInt(32) >> (pair.getBitWidth() / 2)};
}

//===----------------------------------------------------------------------===//
// Copies and barriers
//===----------------------------------------------------------------------===//

void nvvm::copyAsync(Pointer target, Pointer source, int64_t bytes,
                     Expr isValid) {
  ImplicitLocOpBuilder &builder = target.getBuilder();
  NVVM::CpAsyncOp::create(
      builder, target.getAddress(), source.getAddress(), bytes,
      bytes == 16 ? NVVM::LoadCacheModifierKind::CG
                  : NVVM::LoadCacheModifierKind::CA,
      isValid ? Value(select(isValid, getI32(builder, bytes), 0)) : Value());
}

void MBarrier::initialize(int64_t arrivals) const {
  ImplicitLocOpBuilder &builder = address.getBuilder();
  NVVM::MBarrierInitOp::create(builder, address.getAddress(),
                               getI32(builder, arrivals),
                               /*predicate=*/Value());
}

void MBarrier::arrive() const {
  ImplicitLocOpBuilder &builder = address.getBuilder();
  NVVM::MBarrierArriveOp::create(builder, builder.getI64Type(),
                                 address.getAddress(), /*count=*/Value());
}

void MBarrier::arriveExpecting(int64_t bytes) const {
  ImplicitLocOpBuilder &builder = address.getBuilder();
  NVVM::MBarrierArriveExpectTxOp::create(
      builder, builder.getI64Type(), address.getAddress(),
      getI32(builder, bytes), NVVM::MemScopeKind::CTA, /*relaxed=*/false,
      /*predicate=*/Value());
}

void MBarrier::arriveAfterCopies() const {
  NVVM::CpAsyncMBarrierArriveOp::create(address.getBuilder(),
                                        address.getAddress(), /*noinc=*/true);
}

void MBarrier::arriveAfterProducts() const {
  NVVM::Tcgen05CommitOp::create(address.getBuilder(), address.getAddress(),
                                /*multicastMask=*/Value());
}

void MBarrier::await(Expr phase) const {
  // How long one try may sleep. The op tries until it succeeds.
  constexpr int64_t kNanoseconds = 10'000'000;
  NVVM::MBarrierTryWaitParityOp::create(address.getBuilder(),
                                        address.getAddress(), phase & 1,
                                        phase.like(kNanoseconds));
}

/// The address space tells the NVVM ops which form to take. A block's own
/// address is also valid in its cluster.
static Value getCopyTarget(const Chip &chip, Pointer target) {
  constexpr unsigned kClusterSpace = 7;
  if (chip.has(Chip::CtaCopies))
    return target.getAddress();
  ImplicitLocOpBuilder &builder = target.getBuilder();
  return LLVM::IntToPtrOp::create(
      builder, builder.getType<LLVM::LLVMPointerType>(kClusterSpace),
      Value(getSharedAddress(target)));
}

void MBarrier::copyBytes(const Chip &chip, Pointer target, Pointer source,
                         int64_t bytes) const {
  ImplicitLocOpBuilder &builder = address.getBuilder();
  NVVM::CpAsyncBulkGlobalToSharedClusterOp::create(
      builder, getCopyTarget(chip, target), source.getAddress(),
      address.getAddress(), getI32(builder, bytes), /*multicastMask=*/Value(),
      /*l2CacheHint=*/Value());
}

void MBarrier::copyBox(const Chip &chip, Pointer target, Expr map, Expr column,
                       Expr row) const {
  SmallVector<Value> corner = {column.toInt(32), row.toInt(32)};
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      address.getBuilder(), getCopyTarget(chip, target), map, corner,
      address.getAddress(), /*im2colOffsets=*/ValueRange(),
      /*multicastMask=*/Value(), /*l2CacheHint=*/Value(),
      NVVM::TMALoadMode::TILE, chip.has(Chip::CtaCopies),
      /*group=*/NVVM::CTAGroupKindAttr(), /*predicate=*/Value());
}

void nvvm::fenceAsyncProxy(ImplicitLocOpBuilder &builder) {
  NVVM::FenceProxyOp::create(
      builder, NVVM::ProxyKind::async_shared,
      builder.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
}

void BarrierRing::initialize(int64_t producers, int64_t consumers) const {
  ImplicitLocOpBuilder &builder = barriers.getBuilder();
  for (int64_t i = 0; i < size; ++i) {
    getFilled(Expr::getIndex(builder, i)).initialize(producers);
    getReleased(Expr::getIndex(builder, i)).initialize(consumers);
  }
  fenceAsyncProxy(builder);
}
