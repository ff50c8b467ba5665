//===- GuardVectors.cpp - Checks the lanes of a vector access -------------===//

#include "Guards.h"
#include "fpq/Builder/Tensors.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fpq;

namespace {
/// Checks an op that reads or writes a vector at some `indices` of a tensor or
/// a buffer. A lane that its mask leaves out may be anywhere.
class VectorGuard {
public:
  VectorGuard(Operation *op, SizeFinder &finder)
      : builder(op->getLoc(), op), op(op), finder(finder) {}

  void emit() {
    llvm::TypeSwitch<Operation *>(op)
        .Case<vector::LoadOp, vector::StoreOp>([&](auto access) {
          checkBox(access.getBase(), access.getIndices(),
                   access.getVectorType(), {});
        })
        .Case<vector::MaskedLoadOp, vector::MaskedStoreOp>([&](auto access) {
          checkBox(access.getBase(), access.getIndices(),
                   access.getVectorType(), access.getMask());
        })
        .Case([&](VectorTransferOpInterface transfer) {
          checkTransfer(transfer);
        })
        .Case<vector::GatherOp, vector::ScatterOp>(
            [&](auto access) { checkGather(access); })
        .Case([&](vector::ExtractOp read) {
          checkPosition(read.getMixedPosition(), read.getSourceVectorType());
        })
        .Case([&](vector::InsertOp write) {
          checkPosition(write.getMixedPosition(), write.getDestVectorType());
        });
  }

private:
  void check(Expr holds, Value mask, Expr index, Expr size) {
    if (mask)
      holds = holds | (Expr(builder, mask) ^ 1);
    emitAssert(holds,
               "an index of '" + op->getName().getStringRef() +
                   "' is out of bounds",
               "its vector starts at {}, in a size of {}", {index, size});
  }

  Expr broadcast(Expr value, VectorType like) {
    return value.make<vector::BroadcastOp>(like.clone(value.getElementType()),
                                           value);
  }

  /// Returns each lane's position along `dim` of `type`.
  Expr getPositions(VectorType type, int64_t dim) {
    int64_t inner = llvm::product_of(type.getShape().drop_front(dim + 1));
    auto positions = llvm::map_to_vector(
        llvm::seq(type.getNumElements()),
        [&](int64_t lane) { return lane / inner % type.getDimSize(dim); });
    return {builder, arith::ConstantOp::create(
                         builder, DenseIntElementsAttr::get(
                                      type.clone(builder.getIndexType()),
                                      ArrayRef(positions)))};
  }

  /// Checks one dimension of the source, which dimension `along` of `type` runs
  /// along, if any does.
  void checkDim(Expr index, Expr size, VectorType type,
                std::optional<int64_t> along, Value mask) {
    Expr lanes = broadcast(index, type);
    if (along)
      lanes = lanes + getPositions(type, *along);
    check(lanes < broadcast(size, type), mask, index, size);
  }

  static bool isCheckable(Value base, VectorType type) {
    return !type.isScalable() &&
           !isa<VectorType>(cast<ShapedType>(base.getType()).getElementType());
  }

  /// The vector runs along the last dimensions of `base`.
  void checkBox(Value base, ValueRange indices, VectorType type, Value mask) {
    if (!isCheckable(base, type))
      return;
    int64_t along = type.getRank() - static_cast<int64_t>(indices.size());
    for (auto [index, size] : llvm::zip_equal(toExprs(builder, indices),
                                              finder.getSizes(builder, base))) {
      checkDim(index, size, type,
               along >= 0 ? std::optional(along) : std::nullopt, mask);
      ++along;
    }
  }

  void checkTransfer(VectorTransferOpInterface transfer) {
    if (!isCheckable(transfer.getBase(), transfer.getVectorType()))
      return;
    // The mask has the dimensions of the source that the vector runs along.
    AffineMap map = transfer.getPermutationMap();
    VectorType type =
        vector::inferTransferOpMaskType(transfer.getVectorType(), map);
    int64_t along = 0;
    for (auto [dim, index, size] :
         llvm::enumerate(toExprs(builder, transfer.getIndices()),
                         finder.getSizes(builder, transfer.getBase()))) {
      std::optional<unsigned> position =
          map.getResultPosition(builder.getAffineDimExpr(dim));
      if (!position)
        checkDim(index, size, type, std::nullopt, transfer.getMask());
      else if (transfer.isDimInBounds(*position))
        checkDim(index, size, type, along, transfer.getMask());
      else // The transfer itself leaves out what is past the end.
        check(index <= INT64_MAX / 2, {}, index, size);
      along += position ? 1 : 0;
    }
  }

  /// A lane's offset counts elements in row-major order.
  template <typename GatherOp>
  void checkGather(GatherOp access) {
    VectorType type = access.getVectorType();
    if (!isCheckable(access.getBase(), type))
      return;
    auto sizes =
        llvm::map_to_vector(finder.getSizes(builder, access.getBase()), toSize);
    Expr first = emitFlatIndex(toExprs(builder, access.getOffsets()), sizes);
    Expr offsets(builder, access.getIndices());
    if (!offsets.getElementType().isIndex())
      offsets = offsets.make<arith::IndexCastOp>(
          type.clone(builder.getIndexType()), offsets);
    Expr count = emitProduct(builder, sizes);
    check(broadcast(first, type) + offsets < broadcast(count, type),
          access.getMask(), first, count);
  }

  void checkPosition(ArrayRef<OpFoldResult> position, VectorType type) {
    for (auto [lane, length] : llvm::zip(position, type.getShape()))
      if (auto value = dyn_cast<Value>(lane); value && !type.isScalable()) {
        Expr index(builder, value), size = Expr::getIndex(builder, length);
        check(index < size, {}, index, size);
      }
  }

  ImplicitLocOpBuilder builder;
  Operation *op;
  SizeFinder &finder;
};
} // namespace

void fpq::guardVectorAccess(Operation *op, SizeFinder &finder) {
  VectorGuard(op, finder).emit();
}
