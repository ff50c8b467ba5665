//===- Engines.cpp - Tensor cores that sum in registers -------------------===//

#include "Parts.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;
using llvm::formatv;

static std::string getOperandTypes(const MmaConfig &mma) {
  return getPtxName(mma.weightOperand) + "." +
         getPtxName(mma.activationOperand);
}

Expr nvvm::locateMatrixRow(Expr lane, int64_t rows) {
  Expr row = (lane % 8 + lane / 16 * 8) % std::min<int64_t>(rows, 16);
  return row * kAtomBytes + ((lane / 8 % 2) ^ (row % 8)) * kAlignment;
}

/// Returns two registers for each run of 8 in the 16 rows from `first` on.
static Exprs loadActivations(const MmaRun &product, int64_t instruction,
                             int64_t first) {
  ImplicitLocOpBuilder &builder = product.activations.getBuilder();
  const MmaConfig &mma = product.tiling.mma;
  int64_t rows = std::min<int64_t>(product.tiling.rows, 16);
  // Within an atom's row, the swizzle makes an offset an exclusive or.
  int64_t offset = product.tiling.locateActivations(instruction),
          inRow = offset % kAtomBytes;
  Pointer source = product.activations + (product.matrixOffset ^ inRow) +
                   (offset - inRow + first * kAtomBytes);

  using Elements = NVVM::LdStMatrixEltType;
  int64_t bits = mma.getMappedBits(mma.activationOperand);
  Value registers = NVVM::LdMatrixOp::create(
      builder, getResultsType(rows / 4, builder.getI32Type()),
      source.getAddress(), rows / 4, NVVM::MMALayout::row,
      builder.getAttr<NVVM::LdStMatrixShapeAttr>(8, bits < 8 ? 16 : 8),
      bits == 4   ? Elements::B8X16_B4X16_P64
      : bits == 6 ? Elements::B8X16_B6X16_P32
                  : Elements::B16);
  // In a byte, E2M1 takes the middle bits.
  return llvm::map_to_vector(unpackResults(builder, registers), [&](Expr word) {
    return word << (bits == 4 ? 2 : 0);
  });
}

static Exprs multiplyFragment(const MmaRun &product, int64_t instruction,
                              int64_t fragment, int64_t run,
                              ArrayRef<Expr> activations, ArrayRef<Expr> sums) {
  ImplicitLocOpBuilder &builder = product.activations.getBuilder();
  const MmaConfig &mma = product.tiling.mma;
  auto weights = ArrayRef(product.weights[instruction - product.first])
                     .slice(4 * fragment, 4);
  if (mma.arithmetic == Arithmetic::Float16)
    return multiplyHalves(mma.weightOperand, weights, activations, sums);

  auto a = llvm::to_vector_of<Value>(weights),
       b = llvm::to_vector_of<Value>(activations),
       c = llvm::to_vector_of<Value>(sums);
  Type results = getResultsType(4, builder.getF32Type());
  std::array<int64_t, 3> shape = {16, 8, mma.getDepth()};
  std::array types = {
      *NVVM::symbolizeMMATypes(getPtxName(mma.weightOperand)),
      *NVVM::symbolizeMMATypes(getPtxName(mma.activationOperand))};
  // `nvvm.mma.sync` takes no FP8, but LLVM has the intrinsic.
  if (mma.arithmetic == Arithmetic::FP8)
    return unpackResults(
        builder,
        LLVM::CallIntrinsicOp::create(
            builder, results,
            builder.getStringAttr("llvm.nvvm.mma.m16n8k32.row.col.f32." +
                                  getOperandTypes(mma) + ".f32"),
            llvm::to_vector(llvm::concat<Value>(a, b, c)))
            .getResult(0));

  int64_t count = mma.getScalesPerInstruction(), scale = instruction * count;
  auto getI16 = [&](int64_t value) {
    return Expr::getConstant(builder, builder.getI16Type(), value);
  };
  return unpackResults(
      builder, NVVM::MmaBlockScaleOp::create(
                   builder, results, a, b, c,
                   product.weightScales[fragment][scale / 4], getI16(scale % 4),
                   getI16(0), product.activationScales[run / 4][scale / 4],
                   getI16(scale % 4), getI16(run % 4), shape, types,
                   *NVVM::symbolizeScaleVecSize(formatv("x{0}", count).str()),
                   *NVVM::symbolizeBlockScaleFormat(
                       "u" + getPtxName(*mma.weights.getScale())),
                   *NVVM::symbolizeMMABlockScaleKind(mma.getKind())));
}

Exprs nvvm::emitMmaSync(const MmaRun &product, Exprs sums) {
  ImplicitLocOpBuilder &builder = product.activations.getBuilder();
  int64_t runs = product.tiling.rows / 8, fragments = product.tiling.fragments;
  sums.resize(fragments * runs * 4,
              Expr::getConstant(builder, builder.getF32Type(), 0));
  for (int64_t instruction : llvm::seq<int64_t>(
           product.first, product.first + product.weights.size())) {
    Exprs activations;
    for (int64_t run = 0; run < runs; ++run) {
      if (run % 2 == 0)
        activations = loadActivations(product, instruction, run * 8);
      for (int64_t fragment = 0; fragment < fragments; ++fragment) {
        auto own = MutableArrayRef(sums).slice((fragment * runs + run) * 4, 4);
        Exprs added =
            multiplyFragment(product, instruction, fragment, run,
                             ArrayRef(activations).slice(run % 2 * 2, 2), own);
        llvm::copy(added, own.begin());
      }
    }
  }
  return sums;
}

/// This is inline PTX, since `nvvm.wgmma.mma_async` takes no operand from
/// registers and LLVM has no intrinsic. The fence and the wait are in the same
/// text, so that LLVM cannot move a register that is in flight.
Exprs nvvm::emitWgmma(const MmaRun &product, Exprs sums) {
  constexpr uint64_t kSwizzle128 = uint64_t{1} << 62;
  const MmaConfig &mma = product.tiling.mma;
  size_t count = product.tiling.rows / 2;
  // The first operands are tied to the results, which start as `sums`.
  SmallVector<std::string> constraints;
  auto operands = llvm::to_vector_of<Value>(sums);
  for (size_t i = 0; i < sums.size(); ++i)
    constraints.push_back(std::to_string(i));
  auto addOperands = [&](ArrayRef<Expr> values, StringRef constraint) {
    llvm::append_range(operands, values);
    constraints.append(values.size(), constraint.str());
    size_t end = count + operands.size();
    return listOperands(end - values.size(), end);
  };

  std::string text = "wgmma.fence.sync.aligned;\n";
  for (auto [i, weights] : llvm::enumerate(product.weights)) {
    Expr activations =
        describeMatrix(product.activations,
                       product.tiling.locateActivations(product.first + i),
                       8 * kAtomBytes, kSwizzle128);
    std::string registers = addOperands(weights, "r");
    text += formatv(
        "wgmma.mma_async.sync.aligned.m64n{0}k{1}.f32.{2} {{{3}}, "
        "{{{4}}, {5}, {6}, 1, 1{7};\n",
        product.tiling.rows, mma.getDepth(), getOperandTypes(mma),
        listOperands(0, count), registers, addOperands(activations, "l"),
        /*adds=*/i > 0 || !sums.empty() ? 1 : 0,
        /*transposes=*/mma.arithmetic == Arithmetic::Float16 ? ", 0" : "");
  }
  text += "wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;";
  return emitInlinePtx(product.activations.getBuilder(), count, text, operands,
                       constraints);
}
