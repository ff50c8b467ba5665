//===- Target.h - What a back end provides ----------------------*- C++ -*-===//
//
// A target has *engines*, each a kind of multiply-add instruction with the code
// that feeds it, and an engine has *schedules*. The target only says which fit
// an op. This library chooses among them, and records the choice as a *plan*.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_KERNEL_TARGET_H
#define FPQ_KERNEL_TARGET_H

#include "fpq/Kernel/Epilogue.h"

#include "mlir/Pass/PassManager.h"

namespace mlir::fpq {

/// One row of the table of back ends: what pipelines and tools need to know.
struct Backend {
  /// The target's name, or on a device, what the names of its chips start with.
  StringRef name;
  bool hasKernels, isOnDevice;
  /// Lowers ops on buffers to loops. It is null if only IREE can go on.
  void (*addLoops)(OpPassManager &pm);
  /// On a device, lowers the kernels and their launches.
  void (*addDeviceCode)(OpPassManager &pm) = nullptr;
  /// What IREE's flags call such a device, and its compiler.
  StringRef ireeDevice = {}, ireeCompiler = {};
};

/// The target that a user asks for. `selectTarget` sets the back end.
struct TargetOptions {
  /// As `--fpq-set-processor` takes them. With a GPU they are the host's.
  std::string cpu = {}, triple = {};
  /// As `--fpq-plan` takes them.
  int schedule = -1, splits = 0;
  const Backend *backend = nullptr;
  std::string chip = {};
  /// Whether the code times its launches, for a `Profile`.
  bool profiles = false;
  /// Whether the process has MLIR's flags for printing and timing passes.
  bool takesPassFlags = false;

  /// Runs the passes that `build` adds for this target.
  LogicalResult
  run(ModuleOp module,
      function_ref<void(OpPassManager &, const TargetOptions &)> build) const;
};

/// How one engine computes one op.
struct Lowering {
  struct Candidate {
    /// Its `max_rows` is the most that it can take.
    ScheduleAttr schedule;
    /// By default it is taken up to this M. With 0 it is only for tuning.
    int64_t defaultRows;
  };
  static constexpr int64_t kAnyRows = INT32_MAX;

  virtual ~Lowering() = default;

  /// Returns the first candidate that has the fields of `wanted`, or null.
  const Candidate *findCandidate(ScheduleAttr wanted) const;

  SmallVector<Candidate> candidates;
  bool canSplitK = false;
  /// What makes it slower than the schemes promise, if anything does.
  std::string drawback;
};

struct ProductLowering : Lowering {
  ProductLowering(Scheme weights, PackedLayout layout)
      : weights(std::move(weights)), layout(layout) {}

  /// Returns whether `weight` is packed as the kernel reads it.
  bool reads(Value weight) const {
    auto type = dyn_cast<QuantizedTensorType>(weight.getType());
    return type && type.getScheme() == weights && type.getPacking() == layout;
  }
  /// Builds any run-time check of a weight that is about to be packed.
  virtual void checkWeight(ImplicitLocOpBuilder &builder, Value weight) const {}
  /// Launches the kernels of `plan`, and returns the result of the epilogue.
  virtual Value emit(ImplicitLocOpBuilder &builder, ProductOpInterface op,
                     PlanAttr plan, const Epilogue &epilogue,
                     KernelLibrary &library) = 0;

  /// The weight as the kernel reads it.
  Scheme weights;
  PackedLayout layout;
  bool dequantizesWeight = false;
  /// The operands that a tensor core reads, as PTX names their type or kind.
  std::string operandKind;
};

/// Its schedules count an attention's queries as their M.
struct AttentionLowering : Lowering {
  /// Checks the sizes, launches the kernels of `plan`, and returns the result.
  virtual Value emit(ImplicitLocOpBuilder &builder, AttentionOp op,
                     PlanAttr plan, KernelLibrary &library) = 0;

  StringRef engine;
};

class Target {
public:
  /// Returns the target that `module` records, or null after a diagnostic.
  static std::unique_ptr<Target> get(ModuleOp module);
  virtual ~Target() = default;

  virtual StringRef getName() const = 0;
  /// Returns the names of the engines, fastest first.
  virtual SmallVector<StringRef> getEngines() const = 0;
  /// Returns null if `engine` is not for such schemes. An error is any other
  /// reason why it cannot compute `op`.
  virtual llvm::Expected<std::unique_ptr<ProductLowering>>
  getLowering(ProductOpInterface op, StringRef engine) const = 0;
  /// An error is the reason why no engine computes `op`.
  virtual llvm::Expected<std::unique_ptr<AttentionLowering>>
  getAttentionLowering(AttentionOp op) const = 0;
  /// Launches a kernel for an op that quantizes, rotates or packs. Returns its
  /// result, or null to leave it to the linalg lowering.
  virtual Value emitQuantization(Operation *op,
                                 KernelLibrary &library) const = 0;
  /// Launches a kernel for an op on buffers.
  virtual void emitLinalg(linalg::LinalgOp op,
                          KernelLibrary &library) const = 0;
};

/// Lets `Target::get` find the back ends, which depend on this library.
struct TargetFactory : DialectInterface::Base<TargetFactory> {
  TargetFactory(Dialect *dialect) : Base(dialect) {}
  virtual std::unique_ptr<Target> create(ModuleOp module) const = 0;
};

/// Returns the M of each of the product's matrices, if that is known.
std::optional<int64_t> getStaticRows(ProductOpInterface op);

/// An op's complete plan.
struct Planned {
  void remarkIfSlow(Location loc) const;

  PlanAttr plan;
  std::string slowPath;
};

/// A product's plan, and what carries it out.
struct PlannedProduct : Planned {
  /// Completes the plan on `op`, or fails with the reason why it cannot be
  /// obeyed. `schedule` and `splits` are the options of `--fpq-plan`.
  static FailureOr<PlannedProduct> get(const Target &target,
                                       ProductOpInterface op, int schedule = -1,
                                       int splits = 0);
  /// Returns the default for such operands, of any size.
  static PlannedProduct get(const Target &target, const Scheme &weights,
                            const Scheme &activations, MLIRContext *context);

  /// Null for the engine `linalg`, which every target has as its last.
  std::unique_ptr<ProductLowering> lowering;
};

/// The same for an attention.
struct PlannedAttention : Planned {
  static FailureOr<PlannedAttention> get(const Target &target, AttentionOp op);

  std::unique_ptr<AttentionLowering> lowering;
};

} // namespace mlir::fpq

#endif // FPQ_KERNEL_TARGET_H
