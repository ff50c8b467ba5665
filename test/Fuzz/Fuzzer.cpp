//===- Fuzzer.cpp - libFuzzer's entry, for all that fpq parses ------------===//
//
// An input's first letter says what the rest is. seeds.py writes a few of each.
//
//===----------------------------------------------------------------------===//

#include "fpq/Dialect/Constants.h"
#include "fpq/Execution/Checkpoint.h"
#include "fpq/Frontend/Passes.h"
#include "fpq/Support/Npy.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/Support/Endian.h"

#include <sys/mman.h>
#include <unistd.h>

using namespace mlir;
using namespace mlir::fpq;

static void require(bool holds, const Twine &what) {
  if (!holds)
    llvm::report_fatal_error(what);
}

/// Returns the path of a file that holds `content` until the next call.
static std::string toFile(StringRef content) {
  static int file = memfd_create("input", 0);
  require(ftruncate(file, 0) == 0 &&
              pwrite(file, content.data(), content.size(), 0) >= 0,
          "cannot write the input");
  return "/proc/self/fd/" + std::to_string(file);
}

/// Writes a module that holds `type`, and returns the type that is read back.
static Type passThroughBytecode(Type type, const BytecodeWriterConfig &config) {
  OwningOpRef<ModuleOp> module =
      ModuleOp::create(UnknownLoc::get(type.getContext()));
  (*module)->setAttr("fuzz.type", TypeAttr::get(type));
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  require(succeeded(writeBytecodeToFile(*module, stream, config)),
          "not written");
  // Upstream's reader would go on for ever with a type that names itself.
  ParserConfig reading(type.getContext());
  int attempts = 0;
  reading.getBytecodeReaderConfig().attachTypeCallback(
      [&](DialectBytecodeReader &, StringRef, Type &) {
        return success(++attempts < 64);
      });
  module = parseSourceString<ModuleOp>(bytes, reading);
  return module ? (*module)->getAttrOfType<TypeAttr>("fuzz.type").getValue()
                : nullptr;
}

static void runCodec(QuantizedTensorType type) {
  RankedTensorType logical = type.getLogicalType();
  auto isSmall = [](int64_t size) { return size >= 0 && size <= 4096; };
  if (!llvm::all_of(type.getShape(), isSmall) ||
      !isSmall(logical.getNumElements()) || type.getByteSize() > (1 << 16))
    return;
  std::vector<float> values(logical.getNumElements());
  for (auto [index, value] : llvm::enumerate(values))
    value = f32::fromBits(index * 0x9E3779B9);
  auto plain = QuantizedTensorType::get(logical, type.getScheme());
  ArrayAttr parts = quantizeConstant(values, plain, {}, "");
  require(dequantizeConstant(parts, plain, logical) != nullptr, "not decoded");
  if (type.getPacking())
    require(packConstant(parts, plain, type) != nullptr, "not packed");
}

/// Whatever was accepted must survive being stored, and being used.
static void checkType(Type type) {
  if (!isa_and_present<QuantizedTensorType, CodebookType>(type))
    return;
  std::string text = debugString(type);
  require(parseType(text, type.getContext()) == type,
          text + " reads as another");
  require(passThroughBytecode(type, BytecodeWriterConfig()) == type,
          text + " changes in bytecode");
  if (auto tensor = dyn_cast<QuantizedTensorType>(type))
    runCodec(tensor);
}

static void fuzzScheme(StringRef text, MLIRContext *context) {
  Location loc = UnknownLoc::get(context);
  FailureOr<Scheme> scheme = parseScheme(text, loc);
  if (failed(scheme))
    return;
  FailureOr<Scheme> again = parseScheme(spellOutScheme(*scheme), loc);
  require(succeeded(again) && *again == *scheme, text + " reads as another");
}

/// The container is upstream's, so it stays whole around the fuzzed record. A
/// byte there is a number, a type from 0xF0 on, or at 0xEF a number of 8 bytes.
static void fuzzBytecode(StringRef record, MLIRContext *context) {
  static constexpr StringRef kTypes[] = {
      "f32", "bf16",      "f16",        "f4E2M1FN", "f6E3M2FN", "f8E4M3FN",
      "i4",  "f8E8M0FNU", "!fpq.nf4",   "!fpq.af4", "ui3",      "f8E5M2FNUZ",
      "i8",  "f64",       "tensor<i8>", "index"};
  Type outer = parseType("!fpq.tensor<1xf32, e2m1>", context);
  BytecodeWriterConfig config;
  config.attachTypeCallback([&](Type type, std::optional<StringRef> &,
                                DialectBytecodeWriter &writer) {
    for (size_t i = 0; type == outer && i < record.size(); ++i) {
      uint8_t byte = record[i];
      if (byte >= 0xF0)
        writer.writeType(parseType(kTypes[byte - 0xF0], context));
      else if (byte == 0xEF && i + 8 < record.size())
        writer.writeVarInt(llvm::support::endian::read64le(
            record.data() + std::exchange(i, i + 8) + 1));
      else
        writer.writeVarInt(byte);
    }
    return success(type == outer);
  });
  checkType(passThroughBytecode(outer, config));
}

static void fuzzArray(StringRef content, MLIRContext *context) {
  std::string path = toFile(content);
  for (StringRef text : {"tensor<?x?xf32>", "tensor<?xbf16>",
                         "tensor<?x2x?xi8>", "tensor<i1>", "tensor<?xindex>"}) {
    std::optional<Array> array = llvm::expectedToOptional(
        readNpy(path, cast<RankedTensorType>(parseType(text, context))));
    if (array)
      writeNpy(*array, llvm::nulls());
  }
}

static void fuzzRecipe(StringRef content, MLIRContext *context) {
  auto module = parseSourceString<ModuleOp>(R"(
    func.func @main(%x: tensor<2x4xf32>, %c: tensor<2x3xf32>) -> tensor<2x3xf32> {
      %w = arith.constant dense<1.5> : tensor<4x3xf32> loc("mlp.up.weight")
      %y = linalg.matmul ins(%x, %w : tensor<2x4xf32>, tensor<4x3xf32>)
                         outs(%c : tensor<2x3xf32>) -> tensor<2x3xf32>
      return %y : tensor<2x3xf32>
    })",
                                            context);

  PassManager pm(context);
  std::unique_ptr<Pass> pass = createQuantizePass();
  require(succeeded(
              pass->initializeOptions("recipe=" + toFile(content),
                                      [](const Twine &) { return failure(); })),
          "bad options");
  pm.addPass(std::move(pass));
  (void)pm.run(*module);
}

static void fuzzCheckpoint(StringRef content, MLIRContext *context) {
  auto module = parseSourceString<ModuleOp>(R"(
    %0 = fpq.constant [dense_resource<w.data> : tensor<2x2xi8>]
        : !fpq.tensor<2x4xf32, e2m1>
    %1 = arith.constant dense_resource<b> : tensor<2xf32>)",
                                            context);
  if (succeeded(bindWeights(*module, toFile(content))))
    require(succeeded(verify(*module)), "bound a blob that does not fit");
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  // A context frees nothing, so each serves only so many inputs.
  static std::optional<MLIRContext> context;
  static int inputs = 0;
  if (inputs++ % 4096 == 0) {
    context.emplace(MLIRContext::Threading::DISABLED);
    context
        ->loadDialect<FPQDialect, func::FuncDialect, linalg::LinalgDialect>();
    context->getDiagEngine().registerHandler([](Diagnostic &) {});
  }
  if (size == 0)
    return -1;
  std::string input(data + 1, size - 1);
  switch (data[0]) {
  case 'T':
    checkType(parseType("!fpq." + input, &*context));
    return 0;
  case 'S':
    fuzzScheme(input, &*context);
    return 0;
  case 'B':
    fuzzBytecode(input, &*context);
    return 0;
  case 'A':
    fuzzArray(input, &*context);
    return 0;
  case 'R':
    fuzzRecipe(input, &*context);
    return 0;
  case 'C':
    fuzzCheckpoint(input, &*context);
    return 0;
  default:
    return -1;
  }
}
