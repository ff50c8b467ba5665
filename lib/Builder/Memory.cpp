//===- Memory.cpp - Loads and stores in kernels ---------------------------===//

#include "fpq/Builder/Memory.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fpq;

static unsigned getAlignment(Type type) {
  return getElementTypeOrSelf(type).getIntOrFloatBitWidth() / 8;
}

static Value createMask(Expr count, int64_t lanes) {
  ImplicitLocOpBuilder &builder = count.getBuilder();
  return vector::CreateMaskOp::create(
      builder, VectorType::get(lanes, builder.getI1Type()), Value(count));
}

Pointer Pointer::operator+(Expr bytes) const {
  return Pointer(address.make<LLVM::GEPOp>(
      address.getType(), address.getBuilder().getI8Type(), address,
      ValueRange{Value(bytes.toInt(64))}));
}

Pointer Pointer::operator+(int64_t bytes) const {
  return *this + Expr::getIndex(address.getBuilder(), bytes);
}

Expr Pointer::load(Type type) const {
  return loadAligned(type, getAlignment(type));
}

Expr Pointer::loadAligned(Type type, unsigned alignment) const {
  return address.make<LLVM::LoadOp>(type, address, alignment);
}

void Pointer::store(Expr value) const {
  storeAligned(value, getAlignment(value.getType()));
}

void Pointer::storeAligned(Expr value, unsigned alignment) const {
  LLVM::StoreOp::create(address.getBuilder(), value, address, alignment);
}

static unsigned getRunAlignment(Type type, int64_t count) {
  return std::gcd(count * getAlignment(type), Pointer::kWidestAccess);
}

Exprs Pointer::loadRun(Type type, int64_t count) const {
  if (count == 1)
    return {load(type)};
  Expr run =
      loadAligned(VectorType::get(count, type), getRunAlignment(type, count));
  return llvm::map_to_vector(llvm::seq(count),
                             [&](int64_t i) { return run.getLane(i); });
}

void Pointer::storeRun(ArrayRef<Expr> values) const {
  if (values.size() == 1)
    return store(values[0]);
  Type type = values[0].getType();
  storeAligned(
      address.make<vector::FromElementsOp>(VectorType::get(values.size(), type),
                                           llvm::to_vector_of<Value>(values)),
      getRunAlignment(type, values.size()));
}

// Masked accesses are slow on most processors, so whole vectors avoid them.
// They move integers, which LLVM can split into scalars without converting.
Expr Pointer::loadFirst(Expr count, Type elementType, int64_t lanes) const {
  ImplicitLocOpBuilder &builder = count.getBuilder();
  auto type = VectorType::get(
      lanes, builder.getIntegerType(elementType.getIntOrFloatBitWidth()));
  auto loadPart = [&] {
    Expr zeros = Expr::getConstant(builder, type, 0);
    return Exprs{address.make<LLVM::MaskedLoadOp>(
        type, address, createMask(count, lanes), zeros, getAlignment(type))};
  };
  Exprs bits =
      emitIf(count < lanes, loadPart, [&] { return Exprs{load(type)}; });
  return bits.front().bitcast(elementType);
}

Expr Pointer::loadLanes(Expr mask, Expr others) const {
  Expr bits = others.asInt(others.getBitWidth());
  return address
      .make<LLVM::MaskedLoadOp>(bits.getType(), address, mask, bits,
                                getAlignment(bits.getType()))
      .bitcast(others.getElementType());
}

void Pointer::storeFirst(Expr count, Expr value) const {
  Expr bits = value.asInt(value.getBitWidth());
  emitIf(count < bits.getLanes(), [&] {
    LLVM::MaskedStoreOp::create(address.getBuilder(), bits, address,
                                createMask(count, bits.getLanes()),
                                getAlignment(bits.getType()));
  });
  emitIf(bits.getLanes() <= count, [&] { store(bits); });
}

void Pointer::prefetch(int64_t bytes, Cache cache) const {
  for (int64_t offset = 0; offset < bytes; offset += kCacheLine)
    LLVM::Prefetch::create(address.getBuilder(), (*this + offset).address,
                           /*rw=*/0, /*hint=*/static_cast<uint32_t>(cache),
                           /*cache=*/1);
}
