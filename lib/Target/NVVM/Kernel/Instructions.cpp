//===- Instructions.cpp - PTX instructions --------------------------------===//

#include "Instructions.h"

#include "fpq/Dialect/FPQ.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

static Expr getI32(ImplicitLocOpBuilder &builder, int64_t value) {
  return Expr::getConstant(builder, builder.getI32Type(), value);
}

//===----------------------------------------------------------------------===//
// InlinePtx
//===----------------------------------------------------------------------===//

InlinePtx::InlinePtx(ImplicitLocOpBuilder &builder, size_t count,
                     ArrayRef<Expr> initial)
    // Several instructions may write a result before all inputs are read.
    : builder(builder), resultCount(count), operands(initial),
      constraints(count, "=&f") {
  for (size_t i = 0; i < initial.size(); ++i)
    constraints.push_back(std::to_string(i));
}

std::string InlinePtx::getResults() const {
  auto names = llvm::map_range(
      llvm::seq(resultCount), [](size_t i) { return "$" + std::to_string(i); });
  return "{" + llvm::join(names, ", ") + "}";
}

std::string InlinePtx::add(Expr value) {
  Type type = value.getType();
  operands.push_back(value);
  constraints.push_back(type.isF32() ? "f" : type.isInteger(32) ? "r" : "l");
  return "$" + std::to_string(constraints.size() - 1);
}

std::string InlinePtx::add(ArrayRef<Expr> list) {
  return "{" +
         llvm::join(
             llvm::map_to_vector(list, [&](Expr value) { return add(value); }),
             ", ") +
         "}";
}

std::string InlinePtx::add(Pointer address) {
  return "[" + add(getSharedAddress(address)) + "]";
}

Exprs InlinePtx::emit(const Twine &text) {
  SmallVector<Type> types(resultCount, builder.getF32Type());
  constraints.push_back("~{memory}");
  auto op = LLVM::InlineAsmOp::create(
      builder,
      resultCount ? TypeRange(LLVM::LLVMStructType::getLiteral(
                        builder.getContext(), types))
                  : TypeRange(),
      operands, text.str(), llvm::join(constraints, ","),
      /*has_side_effects=*/true,
      /*is_align_stack=*/false, LLVM::TailCallKind::None,
      /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr);
  return llvm::map_to_vector(llvm::seq<int64_t>(resultCount), [&](int64_t i) {
    return Expr(builder, LLVM::ExtractValueOp::create(builder, op.getRes(), i));
  });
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

Expr nvvm::describeMatrix(Pointer start, int64_t groupBytes) {
  Expr descriptor = ((getSharedAddress(start) & 0x3FFFF) >> 4).toInt(64);
  return descriptor |
         descriptor.likeBits(uint64_t(groupBytes >> 4) << 32 | 1 << 16);
}

Expr nvvm::exchange(Expr value, int64_t mask) {
  Expr word = value.asInt(value.getBitWidth()).toInt(32);
  word = word.make<NVVM::ShflOp>(word.getType(), word.like(-1), word,
                                 word.like(mask), word.like(31),
                                 NVVM::ShflKind::bfly, UnitAttr());
  return word.toInt(value.getBitWidth()).bitcast(value.getType());
}

Expr nvvm::combineLanes(Expr value, int64_t lanes,
                        function_ref<Expr(Expr, Expr)> combine) {
  for (int64_t mask = 1; mask < lanes; mask *= 2)
    value = combine(value, exchange(value, mask));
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

void MemoryBarrier::initialize(int64_t arrivals) const {
  ImplicitLocOpBuilder &builder = address.getBuilder();
  NVVM::MBarrierInitOp::create(builder, address.getAddress(),
                               getI32(builder, arrivals),
                               /*predicate=*/Value());
}

void MemoryBarrier::arrive() const {
  ImplicitLocOpBuilder &builder = address.getBuilder();
  NVVM::MBarrierArriveOp::create(builder, builder.getI64Type(),
                                 address.getAddress(), /*count=*/Value());
}

void MemoryBarrier::arriveExpecting(int64_t bytes) const {
  ImplicitLocOpBuilder &builder = address.getBuilder();
  NVVM::MBarrierArriveExpectTxOp::create(
      builder, builder.getI64Type(), address.getAddress(),
      getI32(builder, bytes), NVVM::MemScopeKind::CTA, /*relaxed=*/false,
      /*predicate=*/Value());
}

void MemoryBarrier::arriveAfterCopies() const {
  NVVM::CpAsyncMBarrierArriveOp::create(address.getBuilder(),
                                        address.getAddress(), /*noinc=*/true);
}

void MemoryBarrier::arriveAfterProducts() const {
  NVVM::Tcgen05CommitOp::create(address.getBuilder(), address.getAddress(),
                                /*multicastMask=*/Value());
}

void MemoryBarrier::await(Expr phase) const {
  // How long one try may sleep. The op tries until it succeeds.
  constexpr int64_t kNanoseconds = 10'000'000;
  NVVM::MBarrierTryWaitParityOp::create(address.getBuilder(),
                                        address.getAddress(), phase & 1,
                                        phase.like(kNanoseconds));
}

/// The NVVM ops always name a block's own memory, which needs a later driver
/// than Hopper's. On sm_120a, naming the cluster's costs a call on each copy.
static StringRef getCopyTarget(const Chip &chip) {
  return chip.capability >= 100 ? "shared::cta" : "shared::cluster";
}

void MemoryBarrier::copyBytes(const Chip &chip, Pointer target, Pointer source,
                              int64_t bytes) const {
  InlinePtx ptx(address.getBuilder());
  std::string to = ptx.add(target), from = ptx.add(source.getAddress());
  ptx.emit(llvm::formatv("cp.async.bulk.{0}.global.mbarrier::"
                         "complete_tx::bytes {1}, [{2}], {3}, {4};",
                         getCopyTarget(chip), to, from, bytes,
                         ptx.add(address)));
}

void MemoryBarrier::copyBox(const Chip &chip, Pointer target, Expr map,
                            Expr column, Expr row) const {
  InlinePtx ptx(address.getBuilder());
  std::string to = ptx.add(target), from = ptx.add(map);
  std::string corner = ptx.add({column.toInt(32), row.toInt(32)});
  ptx.emit(llvm::formatv("cp.async.bulk.tensor.2d.{0}.global."
                         "mbarrier::complete_tx::bytes {1}, [{2}, {3}], {4};",
                         getCopyTarget(chip), to, from, corner,
                         ptx.add(address)));
}

void nvvm::fenceCopyEngine(ImplicitLocOpBuilder &builder) {
  NVVM::FenceProxyOp::create(
      builder, NVVM::ProxyKind::async_shared,
      builder.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
}

void Ring::initialize(int64_t producers, int64_t consumers) const {
  ImplicitLocOpBuilder &builder = barriers.getBuilder();
  for (int64_t i = 0; i < size; ++i) {
    getFilled(Expr::getIndex(builder, i)).initialize(producers);
    getReleased(Expr::getIndex(builder, i)).initialize(consumers);
  }
  fenceCopyEngine(builder);
}
