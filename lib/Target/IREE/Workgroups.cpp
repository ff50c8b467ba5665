//===- Workgroups.cpp - Tiles to IREE's CPU workgroups --------------------===//
//
// A barrier between dispatches costs as much as quantizing a few rows, and one
// workgroup alone sends the other threads to sleep. So each workgroup of a
// matmul repeats such launches for itself.
//
//===----------------------------------------------------------------------===//

#include "Backends.h"
#include "fpq/Kernel/KernelFunction.h"

#include "mlir/Interfaces/DataLayoutInterfaces.h"

using namespace mlir;
using namespace mlir::fpq;

/// Recomputing more than this would take longer than the barrier does.
static constexpr int64_t kMaxResultBytes = 16 << 10, kMaxInputBytes = 64 << 10;
static constexpr int64_t kMaxRepeatedLaunches = 4;

/// From 8 workgroups for each thread on, IREE hands out 8 at once, and so
/// unevenly.
static constexpr int64_t kWorkgroupsPerThread = 6,
                         kRepeatingWorkgroupsPerThread = 2;

static int64_t getBytes(Value tensor) {
  auto type = cast<ShapedType>(tensor.getType());
  llvm::TypeSize bytes = DataLayout().getTypeSize(type.getElementType());
  return llvm::alignTo(type.getNumElements() * bytes.getFixedValue(),
                       Pointer::kCacheLine);
}

static bool fitsIn(Value tensor, int64_t bytes) {
  return cast<ShapedType>(tensor.getType()).hasStaticShape() &&
         getBytes(tensor) <= bytes;
}

/// Returns the launch of one small tile that makes `value` for other launches
/// alone.
static LaunchOp getRepeatable(Value value) {
  auto op = value.getDefiningOp<LaunchOp>();
  auto isSmall = [](Value output) {
    return output.getDefiningOp<tensor::EmptyOp>() &&
           fitsIn(output, kMaxResultBytes);
  };
  auto isQuickToRead = [](Value input) {
    return !isa<ShapedType>(input.getType()) || fitsIn(input, kMaxInputBytes);
  };
  auto isMatmul = [](LaunchOp op) {
    return op.getKernel().starts_with("fpq_matmul");
  };
  return op && isOneInteger(op.getTiles()) && !isMatmul(op) &&
                 llvm::all_of(op.getOutputs(), isSmall) &&
                 llvm::all_of(op.getInputs(), isQuickToRead) &&
                 llvm::all_of(op->getUsers(), llvm::IsaPred<LaunchOp>)
             ? op
             : nullptr;
}

namespace {
class Workgroup : public LaunchedKernel {
public:
  Workgroup(ImplicitLocOpBuilder &caller, LaunchOp op)
      : LaunchedKernel(caller, op.getKernel().str() + "_group"), op(op) {}

  ValueRange launchAll(KernelLibrary &library) {
    SmallVector<Value> arguments = llvm::map_to_vector<6>(
        op.getInputs(), [&](Value input) { return get(input); });
    for (Value output : op.getOutputs())
      arguments.push_back(addOutput(output).getAddress());
    Value perThread = Expr::getIndex(
        caller, repeated.empty() ? kWorkgroupsPerThread
                                 : kRepeatingWorkgroupsPerThread);
    Expr count(caller,
               func::CallOp::create(caller, iree::kCountWorkgroups,
                                    caller.getIndexType(),
                                    ValueRange{op.getTiles(), perThread})
                   .getResult(0));
    Expr tiles = addOperand(op.getTiles()), groups = addOperand(count);
    emitLoop(tile * tiles / groups, (tile + 1) * tiles / groups, 1,
             [&](Expr own) { call(op, arguments, own); });
    return launch(library, count, usedBytes + callBytes).getResults();
  }

private:
  /// IREE would pass a bf16 scalar as an integer, in another register.
  Value pass(Value value) {
    if (!value.getType().isBF16())
      return addOperand(value);
    return addOperand(Expr(caller, value).asInt(16)).bitcast(value.getType());
  }

  /// Returns what a kernel takes for `value`.
  Value get(Value value) {
    LaunchOp producer = getRepeatable(value);
    if (!repeated.contains(value)) {
      if (!producer || repeatedLaunches == kMaxRepeatedLaunches)
        return pass(value);
      ++repeatedLaunches;
      SmallVector<Value> arguments = llvm::map_to_vector<6>(
          producer.getInputs(), [&](Value input) { return get(input); });
      for (Value result : producer.getResults()) {
        arguments.push_back(repeated[result] =
                                (scratch + usedBytes).getAddress());
        usedBytes += getBytes(result);
      }
      call(producer, arguments, Expr::getIndex(builder, 0));
    }
    return repeated[value];
  }

  void call(LaunchOp callee, SmallVector<Value> arguments, Expr index) {
    llvm::append_values(arguments, index, (scratch + usedBytes).getAddress());
    func::CallOp::create(builder, callee.getKernel(), TypeRange(), arguments);
    callBytes = std::max<int64_t>(callBytes, callee.getScratchBytes());
  }

  LaunchOp op;
  /// Results in scratch memory. A callee's own scratch follows them.
  DenseMap<Value, Value> repeated;
  int64_t repeatedLaunches = 0, usedBytes = 0, callBytes = 0;
};
} // namespace

void iree::formWorkgroups(ModuleOp module) {
  SmallVector<LaunchOp> launches;
  module.walk([&](LaunchOp op) { launches.push_back(op); });
  // Users go first, so that a launch which they all repeat is then dead.
  KernelLibrary library(module);
  for (LaunchOp op : llvm::reverse(launches)) {
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    if (!op->use_empty())
      op->replaceAllUsesWith(Workgroup(builder, op).launchAll(library));
    op.erase();
  }
}
