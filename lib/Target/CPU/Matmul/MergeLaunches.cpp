//===- MergeLaunches.cpp - One launch for matmuls of one input ------------===//

#include "fpq/Kernel/FusedOp.h"
#include "fpq/Target/CPU/Passes.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_MERGEMATMULLAUNCHESPASS
#include "fpq/Target/CPU/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// More would save little, and hold all their results at once.
static constexpr size_t kMaxMerged = 4;

namespace {
/// A launch of the kernel that `launchMatmul` builds.
struct MatmulLaunch {
  static std::optional<MatmulLaunch> get(LaunchOp op, SymbolTable &symbols) {
    auto kernel = symbols.lookup<func::FuncOp>(op.getKernel());
    if (!kernel || !op->hasAttr(kPlanAttr) || op.getNumResults() != 1 ||
        !llvm::hasSingleElement(kernel.getOps<func::CallOp>()))
      return std::nullopt;
    return MatmulLaunch{op, *kernel.getOps<func::CallOp>().begin()};
  }

  /// The inputs that the sums of a tile are computed from. They start with the
  /// activations, and end with the sizes. The others are the epilogue's.
  ValueRange getFactors() {
    return op.getInputs().take_front(tileSums.getNumOperands() - 2);
  }

  /// Returns whether each tile has the same rows and columns as in `other`.
  bool hasTilesOf(MatmulLaunch &other) {
    return tileSums.getCallee() == other.tileSums.getCallee() &&
           op.getTiles() == other.op.getTiles() &&
           llvm::equal(getFactors().take_back(3),
                       other.getFactors().take_back(3));
  }

  LaunchOp op;
  func::CallOp tileSums;
};

/// Launches that will become one, at the place of the last.
struct LaunchGroup {
  bool add(MatmulLaunch next);
  void merge(KernelLibrary &library);

  /// Returns the member whose result `value` is, with the same rows.
  const MatmulLaunch *findProducer(Value value) const {
    Operation *op = skipRowReshapes(value).getDefiningOp();
    const MatmulLaunch *found = llvm::find_if(
        members, [&](const MatmulLaunch &each) { return each.op == op; });
    return found == members.end() ? nullptr : found;
  }

  SmallVector<MatmulLaunch> members;
  /// Whether each tile runs all members in turn, since the epilogue of one
  /// reads another. Otherwise the members' tiles follow each other.
  bool sharesTiles = false;
  /// The ops between the members that use their results, in order.
  SmallVector<Operation *> users = {};
};
} // namespace

bool LaunchGroup::add(MatmulLaunch next) {
  MatmulLaunch &first = members.front();
  if (members.size() == kMaxMerged ||
      next.op->getAttr(kPlanAttr) != first.op->getAttr(kPlanAttr))
    return false;

  // The earlier members move down, so that none moves above its checks.
  SetVector<Operation *> moved;
  for (MatmulLaunch &member : members)
    moved.insert(member.op);
  for (size_t i = 0; i < moved.size(); ++i)
    for (Operation *user : moved[i]->getUsers())
      if (Operation *op = next.op->getBlock()->findAncestorOpInBlock(*user);
          op && op->isBeforeInBlock(next.op))
        moved.insert(op);
  auto between =
      llvm::to_vector(moved.getArrayRef().drop_front(members.size()));
  if (!llvm::all_of(between, isMemoryEffectFree))
    return false;

  bool reads = false;
  for (OpOperand &operand : next.op->getOpOperands()) {
    if (!moved.contains(operand.get().getDefiningOp()))
      continue;
    if (!findProducer(operand.get()) || next.op.isDpsInit(&operand) ||
        llvm::is_contained(next.getFactors(), operand.get()))
      return false;
    reads = true;
  }
  if ((reads || sharesTiles) &&
      !llvm::all_of(members, [&](MatmulLaunch &member) {
        return next.hasTilesOf(member);
      }))
    return false;
  sharesTiles |= reads;
  members.push_back(next);
  llvm::sort(between,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  users = between;
  return true;
}

void LaunchGroup::merge(KernelLibrary &library) {
  LaunchOp last = members.back().op;
  ImplicitLocOpBuilder builder(members.front().op.getLoc(), last);
  LaunchedKernel kernel(builder, "fpq_matmuls");
  Expr tiles = Expr::getIndex(builder, 0);
  uint64_t scratchBytes = 0;
  Exprs results;
  for (MatmulLaunch &member : members) {
    SmallVector<Value> arguments;
    for (Value input : member.op.getInputs()) {
      const MatmulLaunch *producer = findProducer(input);
      arguments.push_back(producer ? results[producer - members.begin()]
                                   : kernel.addOperand(input));
    }
    results.push_back(kernel.addOutput(member.op.getOutputs()[0]).getAddress());
    Expr own(builder, member.op.getTiles());
    Expr tile =
        sharesTiles ? kernel.tile : kernel.tile - kernel.addOperand(tiles);
    llvm::append_values(arguments, results.back(), tile,
                        kernel.scratch.getAddress());
    emitIf(tile < kernel.addOperand(own), [&] {
      func::CallOp::create(kernel.builder, member.op.getKernel(), TypeRange(),
                           arguments);
    });
    tiles = sharesTiles ? own : tiles + own;
    scratchBytes = std::max(scratchBytes, member.op.getScratchBytes());
  }

  LaunchOp merged =
      kernel.launch(library, tiles, static_cast<int64_t>(scratchBytes));
  merged->setDiscardableAttrs(last->getDiscardableAttrDictionary());
  for (Operation *user : users)
    user->moveBefore(last);
  for (auto [member, result] : llvm::zip_equal(members, merged.getResults())) {
    member.op.getResult(0).replaceAllUsesWith(result);
    member.op.erase();
  }
}

namespace {
struct MergeMatmulLaunchesPass
    : fpq::impl::MergeMatmulLaunchesPassBase<MergeMatmulLaunchesPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    KernelLibrary library(getOperation());
    llvm::MapVector<std::pair<Block *, Value>, SmallVector<MatmulLaunch>>
        byActivations;
    getOperation().walk([&](LaunchOp op) {
      if (std::optional<MatmulLaunch> launch = MatmulLaunch::get(op, symbols))
        byActivations[{op->getBlock(), launch->getFactors().front()}].push_back(
            *launch);
    });
    for (SmallVector<MatmulLaunch> &launches :
         llvm::make_second_range(byActivations)) {
      // Merging another group may have moved some of them.
      llvm::sort(launches, [](const MatmulLaunch &a, const MatmulLaunch &b) {
        return a.op->isBeforeInBlock(b.op);
      });
      for (MatmulLaunch *next = launches.begin(); next != launches.end();) {
        LaunchGroup group{{*next++}};
        while (next != launches.end() && group.add(*next))
          ++next;
        if (group.members.size() > 1)
          group.merge(library);
      }
    }
  }
};
} // namespace
