//===- Instructions.cpp - PTX instructions --------------------------------===//

#include "Instructions.h"

#include "Parts.h"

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

std::string nvvm::listOperands(size_t begin, size_t end) {
  return llvm::join(
      llvm::map_range(llvm::seq(begin, end),
                      [](size_t i) { return "$" + std::to_string(i); }),
      ", ");
}

std::string nvvm::getPtxName(const Element &element) {
  StringRef name = element.getName();
  // As in f8E4M3FN.
  return element.getBitWidth() > 8 ? name.str() : name.substr(2, 4).lower();
}

//===----------------------------------------------------------------------===//
// Registers
//===----------------------------------------------------------------------===//

Expr nvvm::getSharedAddress(Pointer pointer) {
  Expr address = pointer.getAddress();
  return address.make<LLVM::PtrToIntOp>(address.getBuilder().getI32Type(),
                                        address);
}

Pointer nvvm::toSharedPointer(Expr address) {
  return Pointer(address.make<LLVM::IntToPtrOp>(
      address.getBuilder().getType<LLVM::LLVMPointerType>(kSharedSpace),
      Value(address)));
}

Expr nvvm::describeMatrix(Pointer base, int64_t offset, int64_t groupBytes,
                          uint64_t flags) {
  // Only the lower half varies, so each descriptor takes one 32-bit addition.
  Expr low =
      (((getSharedAddress(base) & 0x3FFFF) >> 4) + (offset / 16 | 1 << 16))
          .toInt(64);
  return low | low.likeBits(uint64_t(groupBytes >> 4) << 32 | flags);
}

static Expr shuffleLanes(NVVM::ShflKind kind, Expr value, Expr selector) {
  Expr word = value.asInt(value.getBitWidth()).toInt(32);
  word = word.make<NVVM::ShflOp>(word.getType(), word.like(-1), word, selector,
                                 word.like(kLanes - 1), kind, UnitAttr());
  return word.toInt(value.getBitWidth()).bitcast(value.getType());
}

Expr nvvm::shuffleXor(Expr value, int64_t mask) {
  return shuffleLanes(NVVM::ShflKind::bfly, value,
                      getI32(value.getBuilder(), mask));
}

Expr nvvm::shuffleFrom(Expr value, Expr source) {
  return shuffleLanes(NVVM::ShflKind::idx, value, source);
}

Expr nvvm::electLane(ImplicitLocOpBuilder &builder) {
  return {builder, NVVM::ElectSyncOp::create(builder, builder.getI1Type(),
                                             /*membermask=*/Value())};
}

Expr nvvm::combineLanes(Expr value, int64_t lanes,
                        function_ref<Expr(Expr, Expr)> combine) {
  for (int64_t mask = 1; mask < lanes; mask *= 2)
    value = combine(value, shuffleXor(value, mask));
  return value;
}

Expr nvvm::maskAndToggle(Expr word, uint32_t mask, uint32_t toggle) {
  // The last operand is the truth table.
  return {word.getBuilder(),
          LLVM::InlineAsmOp::create(
              word.getBuilder(), word.getType(),
              ValueRange{word, word.like(mask), word.like(toggle)},
              "lop3.b32 $0, $1, $2, $3, 0x6A;", "=r,r,r,r",
              /*has_side_effects=*/false,
              /*is_align_stack=*/false, LLVM::TailCallKind::None,
              /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr)
              .getRes()};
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

Expr nvvm::convertToHalves(const Element &element, Expr word) {
  ImplicitLocOpBuilder &builder = word.getBuilder();
  NamedAttribute source(
      "srcType", TypeAttr::get(getTypeOf(element, builder.getContext())));
  Type halves = VectorType::get(2, builder.getF16Type());
  Expr codes = word.toInt(2 * element.getBitWidth());
  if (element.getBitWidth() == 4)
    return codes.make<NVVM::ConvertF4x2ToF16x2Op>(halves, ValueRange{codes},
                                                  source);
  codes = codes.make<LLVM::BitcastOp>(VectorType::get(2, builder.getI8Type()),
                                      codes);
  return codes.make<NVVM::ConvertF8x2ToF16x2Op>(halves, ValueRange{codes},
                                                source);
}

Exprs nvvm::multiplyHalves(const Element &operand, ArrayRef<Expr> left,
                           ArrayRef<Expr> right, ArrayRef<Expr> sums) {
  ImplicitLocOpBuilder &builder = sums[0].getBuilder();
  auto toOperands = [&](ArrayRef<Expr> words) {
    return llvm::map_to_vector(words, [&](Expr word) -> Value {
      return operand.getName() == "f16" ? toPair(word, operand) : word;
    });
  };
  NVVM::MMATypes type = *NVVM::symbolizeMMATypes(operand.getName());
  return unpackResults(
      builder,
      NVVM::MmaOp::create(
          builder, getResultsType(4, builder.getF32Type()), toOperands(left),
          toOperands(right), llvm::to_vector_of<Value>(sums), {16, 8, 16},
          std::nullopt, std::nullopt, std::array{type, type}, std::nullopt));
}

Exprs nvvm::loadMatrices(Pointer row, bool transposes) {
  ImplicitLocOpBuilder &builder = row.getBuilder();
  return unpackResults(
      builder,
      NVVM::LdMatrixOp::create(
          builder, getResultsType(4, builder.getI32Type()), row.getAddress(), 4,
          transposes ? NVVM::MMALayout::col : NVVM::MMALayout::row,
          builder.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8),
          NVVM::LdStMatrixEltType::B16));
}

Expr nvvm::approximateExp(Expr x) {
  ImplicitLocOpBuilder &builder = x.getBuilder();
  return {builder, LLVM::CallIntrinsicOp::create(
                       builder, x.getType(),
                       builder.getStringAttr("llvm.nvvm.ex2.approx.ftz"),
                       Value(x * llvm::numbers::log2e))
                       .getResult(0)};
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

/// Returns the mask that names both blocks of a pair.
static Value getPairMask(ImplicitLocOpBuilder &builder) {
  return Expr::getConstant(builder, builder.getI16Type(), 0b11);
}

void MBarrier::initialize(Expr arrivals) const {
  NVVM::MBarrierInitOp::create(address.getBuilder(), address.getAddress(),
                               arrivals,
                               /*predicate=*/Value());
}

void MBarrier::arriveInBlock(Expr rank) const {
  ImplicitLocOpBuilder &builder = address.getBuilder();
  Value remote = NVVM::MapaOp::create(
      builder, builder.getType<LLVM::LLVMPointerType>(kClusterSpace),
      address.getAddress(), rank);
  NVVM::MBarrierArriveOp::create(builder, Type(), remote, /*count=*/Value());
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

void MBarrier::arriveAfterProducts(bool isPaired) const {
  ImplicitLocOpBuilder &builder = address.getBuilder();
  NVVM::Tcgen05CommitOp::create(
      builder, address.getAddress(), isPaired ? getPairMask(builder) : Value(),
      isPaired ? NVVM::CTAGroupKind::CTA_2 : NVVM::CTAGroupKind::CTA_1);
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
static Value getCopyTarget(Pointer target, bool isForBlock) {
  if (isForBlock)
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
      builder, getCopyTarget(target, chip.has(Chip::CtaCopies)),
      source.getAddress(), address.getAddress(), getI32(builder, bytes),
      /*multicastMask=*/Value(),
      /*l2CacheHint=*/Value());
}

void MBarrier::copyBox(const Chip &chip, Pointer target, Expr map, Expr column,
                       Expr row, bool isMulticast) const {
  ImplicitLocOpBuilder &builder = address.getBuilder();
  bool isForBlock = chip.has(Chip::CtaCopies) && !isMulticast;
  SmallVector<Value> corner = {column, row};
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      builder, getCopyTarget(target, isForBlock), map, corner,
      address.getAddress(), /*im2colOffsets=*/ValueRange(),
      isMulticast ? getPairMask(builder) : Value(), /*l2CacheHint=*/Value(),
      NVVM::TMALoadMode::TILE, isForBlock,
      /*group=*/NVVM::CTAGroupKindAttr(), /*predicate=*/Value());
}

void nvvm::syncCluster(ImplicitLocOpBuilder &builder) {
  NVVM::ClusterArriveOp::create(builder, /*aligned=*/UnitAttr());
  NVVM::ClusterWaitOp::create(builder, /*aligned=*/UnitAttr());
}

void nvvm::fenceAsyncProxy(ImplicitLocOpBuilder &builder) {
  NVVM::FenceProxyOp::create(
      builder, NVVM::ProxyKind::async_shared,
      builder.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
}

void BarrierRing::initialize(Expr producers, int64_t consumers) const {
  ImplicitLocOpBuilder &builder = barriers.getBuilder();
  for (int64_t i = 0; i < size; ++i) {
    getFilled(getI32(builder, i)).initialize(producers);
    getReleased(getI32(builder, i)).initialize(getI32(builder, consumers));
  }
  fenceAsyncProxy(builder);
}
