//===- Engines.cpp - Tensor cores that sum in registers -------------------===//

#include "Engines.h"

#include "Instructions.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;
using llvm::formatv;

/// An instruction reads this much of each row of activations.
static constexpr int64_t kInstructionBytes = 32;

static std::string getOperandTypes(const MatmulPlan &plan) {
  return getPtxName(plan.weightOperand) + "." +
         getPtxName(plan.activationOperand);
}

/// Returns the atom that has an instruction's activations.
static Pointer getAtom(const Product &product, int64_t instruction) {
  return product.activations + instruction * kInstructionBytes / kAtomBytes *
                                   product.tiling.rows * kAtomBytes;
}

/// Returns two registers for each run of 8 in the 16 rows from `first` on.
static Exprs loadActivations(const Product &product, int64_t instruction,
                             int64_t first) {
  ImplicitLocOpBuilder &builder = product.lane.getBuilder();
  const MatmulPlan &plan = product.tiling.plan;
  int64_t rows = std::min<int64_t>(product.tiling.rows, 16);
  Expr row = (product.lane % 8 + product.lane / 16 * 8) % rows;
  Expr chunk = (product.lane / 8 % 2 + instruction * 2 % 8) ^ (row % 8);
  Pointer source = getAtom(product, instruction) +
                   (row * kAtomBytes + chunk * 16) + first * kAtomBytes;

  using Elements = NVVM::LdStMatrixEltType;
  int64_t bits = plan.getMappedBits(plan.activationOperand);
  SmallVector<Type> types(rows / 4, builder.getI32Type());
  Value registers = NVVM::LdMatrixOp::create(
      builder, LLVM::LLVMStructType::getLiteral(builder.getContext(), types),
      source.getAddress(), types.size(), NVVM::MMALayout::row,
      builder.getAttr<NVVM::LdStMatrixShapeAttr>(8, bits < 8 ? 16 : 8),
      bits == 4   ? Elements::B8X16_B4X16_P64
      : bits == 6 ? Elements::B8X16_B6X16_P32
                  : Elements::B16);
  return llvm::map_to_vector(llvm::seq<int64_t>(types.size()), [&](int64_t i) {
    // In a byte, E2M1 takes the middle bits.
    return Expr(builder, LLVM::ExtractValueOp::create(builder, registers, i))
           << (bits == 4 ? 2 : 0);
  });
}

/// The NVVM ops take no FP8, so every `mma.sync` is inline.
static Exprs multiplyFragment(const Product &product, int64_t instruction,
                              int64_t fragment, int64_t run,
                              ArrayRef<Expr> activations, ArrayRef<Expr> sums) {
  const MatmulPlan &plan = product.tiling.plan;
  InlinePtx ptx(product.lane.getBuilder(), 4);
  std::string operands = ptx.getResults();
  for (ArrayRef<Expr> list :
       {ArrayRef(product.weights[instruction - product.first])
            .slice(4 * fragment, 4),
        activations, sums})
    operands += ", " + ptx.add(list);
  std::string types = "f32." + getOperandTypes(plan) + ".f32";
  if (plan.arithmetic == Arithmetic::BlockScaled) {
    int64_t count = plan.getScalesPerInstruction(), scale = instruction * count;
    types = formatv("kind::{0}.block_scale.scale_vec::{1}X.{2}.u{3}",
                    plan.getKind(), count, types,
                    getPtxName(*plan.weights.getScale()));
    operands +=
        formatv(", {0}, {{{1}, 0}",
                ptx.add(product.weightScales[fragment][scale / 4]), scale % 4);
    operands += formatv(", {0}, {{{1}, {2}}",
                        ptx.add(product.activationScales[run / 4][scale / 4]),
                        scale % 4, run % 4);
  }
  return ptx.emit(formatv("mma.sync.aligned.m16n8k{0}.row.col.{1} {2};",
                          plan.getDepth(), types, operands));
}

static Exprs multiplyInWarp(const Product &product, Exprs sums) {
  ImplicitLocOpBuilder &builder = product.lane.getBuilder();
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
        llvm::copy(multiplyFragment(product, instruction, fragment, run,
                                    ArrayRef(activations).slice(run % 2 * 2, 2),
                                    own),
                   own.begin());
      }
    }
  }
  return sums;
}

/// The NVVM op takes no operand from registers. And as one piece of PTX, from
/// the fence to the wait, the run leaves LLVM no register in flight to move.
/// Meanwhile the tensor cores serve the block's other group.
static Exprs multiplyInGroup(const Product &product, ArrayRef<Expr> sums) {
  constexpr uint64_t kSwizzle128 = uint64_t{1} << 62;
  const MatmulPlan &plan = product.tiling.plan;
  InlinePtx ptx(product.lane.getBuilder(), product.tiling.rows / 2, sums);
  Expr start = describeMatrix(product.activations, 8 * kAtomBytes);
  start = start | start.likeBits(kSwizzle128);
  std::string text = "wgmma.fence.sync.aligned;\n";
  for (auto [i, weights] : llvm::enumerate(product.weights)) {
    int64_t byte = (product.first + i) * kInstructionBytes;
    int64_t offset = byte / kAtomBytes * product.tiling.rows * kAtomBytes +
                     byte % kAtomBytes;
    std::string registers = ptx.add(weights);
    text += formatv("wgmma.mma_async.sync.aligned.m64n{0}k{1}.f32.{2} {3}, "
                    "{4}, {5}, {6}, 1, 1{7};\n",
                    product.tiling.rows, plan.getDepth(), getOperandTypes(plan),
                    ptx.getResults(), registers, ptx.add(start + offset / 16),
                    /*adds=*/i > 0 || !sums.empty() ? 1 : 0,
                    /*transposes=*/plan.arithmetic == Arithmetic::Halves ? ", 0"
                                                                         : "");
  }
  return ptx.emit(
      text +
      "wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 0;");
}

Exprs Product::addTo(ArrayRef<Expr> sums) const {
  return tiling.pipeline == Pipeline::FedGroups
             ? multiplyInGroup(*this, sums)
             : multiplyInWarp(*this, Exprs(sums));
}
