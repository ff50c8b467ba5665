//===- Header.cpp - A library's names, and its C header -------------------===//

#include "Interface.h"
#include "fpq/Execution/AheadOfTime.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::formatv;

/// The text of fpq-c/Array.h, so that a header needs no other.
static constexpr StringLiteral kArrayHeader =
#include "ArrayHeader.inc"
    ;

static constexpr struct {
  const char *element, *scalar;
} kSpellings[] = {
    {"FpqBool", "bool"},     {"FpqI8", "int8_t"},   {"FpqI16", "int16_t"},
    {"FpqI32", "int32_t"},   {"FpqI64", "int64_t"}, {"FpqF16", "uint16_t"},
    {"FpqBF16", "uint16_t"}, {"FpqF32", "float"},   {"FpqF64", "double"}};

/// No other text of a user's reaches the header.
static std::string toIdentifier(StringRef text) {
  std::string identifier = text.str();
  std::replace_if(
      identifier.begin(), identifier.end(),
      [](char c) { return !llvm::isAlnum(c); }, '_');
  return identifier;
}

FailureOr<Interface> Interface::get(ModuleOp module, StringRef name,
                                    bool isOnDevice, bool hasSideFile) {
  Interface interface;
  interface.prefix = (!name.empty() && llvm::isAlpha(name[0]) ? "" : "fpq") +
                     toIdentifier(name) + "_";
  interface.isOnDevice = isOnDevice;
  interface.hasSideFile = hasSideFile;

  llvm::StringSet<> taken = {"free", "load_weights", "set_loop", "set_stream",
                             "set_threads"};
  if (isOnDevice)
    taken.insert("set_allocator");
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isPublic())
      continue;
    FailureOr<Signature> signature = Signature::get(function);
    if (failed(signature))
      return failure();
    for (Type type :
         llvm::concat<Type>(signature->arguments, signature->results))
      if (Signature::getArrayType(type).getRank() > FPQ_MAX_RANK)
        return emitError(function.getLoc())
               << "a library takes tensors up to rank " << FPQ_MAX_RANK
               << ", but not " << type;
    std::string symbol = toIdentifier(function.getName());
    while (!taken.insert(symbol).second)
      symbol += "_";
    interface.functions.push_back(
        {function.getName().str(), interface.prefix + symbol, *signature});
  }
  if (interface.functions.empty())
    return emitError(getFileLoc(module),
                     "the module has no public function to compile");
  return interface;
}

/// Says how to allocate the arguments that a function updates, such as a
/// key-value cache, whatever their number and types.
static void printState(raw_ostream &os, StringRef symbol,
                       const Signature &signature) {
  SmallVector<std::string> arrays, sizes, pointers;
  for (auto [position, index] : llvm::enumerate(signature.updated)) {
    auto type = cast<RankedTensorType>(signature.arguments[index]);
    if (!type.hasStaticShape() || index != signature.updated[0] + position)
      return;
    arrays.push_back(formatv("{0}_ARG{1}", symbol, index));
    sizes.push_back(std::to_string(
        type.getNumElements() * Array::getElementBytes(type.getElementType())));
    pointers.push_back(formatv("&(state)[{0}]", position));
  }
  if (arrays.empty())
    return;
  os << formatv(
      R"(/* Its state is arguments {1} to {2}, which it updates in place. Give each array
   of STATE its own STATE_BYTES of zeros, and pass them as STATE_ARGS. */
#define {0}_STATE {{{3}}
#define {0}_STATE_BYTES {{{4}}
#define {0}_STATE_ARGS(state) {5}
)",
      symbol, signature.updated.front(), signature.updated.back(),
      llvm::join(arrays, ", "), llvm::join(sizes, ", "),
      llvm::join(pointers, ", "));
}

static void printFunction(raw_ostream &os, StringRef symbol,
                          const Signature &signature) {
  SmallVector<std::string> parameters;
  for (auto [kind, types] : {std::pair("arg", &signature.arguments),
                             std::pair("result", &signature.results)}) {
    bool isResult = types == &signature.results;
    for (auto [index, type] : llvm::enumerate(*types)) {
      RankedTensorType array = Signature::getArrayType(type);
      auto [element, scalar] =
          kSpellings[Array::getElement(array.getElementType())];
      if (!isa<TensorType>(type)) {
        parameters.push_back(
            formatv("{0} {1}{2}{3}", scalar, isResult ? "*" : "", kind, index));
        continue;
      }
      parameters.push_back(formatv("{0}FpqArray *{1}{2}",
                                   isResult ? "" : "const ", kind, index));
      auto sizes = llvm::map_to_vector(array.getShape(), [](int64_t size) {
        return std::max<int64_t>(size, -1);
      });
      sizes.resize(std::max<size_t>(sizes.size(), 1));
      os << formatv("#define {0}_{1}{2} {{0, {3}, {4}, {{{5}}, 0}\n", symbol,
                    StringRef(kind).upper(), index, element, array.getRank(),
                    llvm::make_range(sizes.begin(), sizes.end()));
    }
  }
  printState(os, symbol, signature);
  os << formatv("const char *{0}({1});\n\n", symbol,
                parameters.empty() ? "void" : llvm::join(parameters, ", "));
}

/// The first line of a header is this mark, and a checksum of the other lines.
static constexpr StringLiteral kHeaderMark = "/* Written by fpq-compile. */";

static std::string getFirstLine(StringRef rest) {
  return formatv("{0} /* Checksum {1:x-16} */", kHeaderMark,
                 llvm::xxh3_64bits(rest));
}

bool fpq::isGeneratedHeader(StringRef text) {
  auto [first, rest] = text.split('\n');
  // The headers of fpq 0.1 have no checksum.
  return first == getFirstLine(rest) || first == kHeaderMark;
}

void Interface::printHeader(raw_ostream &os) const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  printDeclarations(stream);
  os << getFirstLine(text) << "\n" << text;
}

void Interface::printDeclarations(raw_ostream &os) const {
  os << "#pragma once\n\n"
     << kArrayHeader << R"(
#ifdef __cplusplus
extern "C" {
#endif

/* Each returns NULL, or a message that lasts until the thread's next error.
   Several threads may call them at once. The macros are their arrays' types, as
   initializers in which a dynamic size is -1. */

)";
  for (const Function &function : functions)
    printFunction(os, function.symbol, function.signature);

  auto declare = [&](StringRef comment, StringRef type, StringRef rest) {
    os << "/* " << comment << " */\n" << type << prefix << rest << ";\n\n";
  };
  declare("Frees a result.", "void ", "free(FpqArray *result)");
  if (hasSideFile)
    declare("Maps the side file. Call it before any other.", "const char *",
            "load_weights(const char *path)");
  if (isOnDevice) {
    declare(
        "Sets this thread's CUstream, on which calls only queue their work.",
        "void ", "set_stream(void *stream)");
    declare("Has this thread's calls take their results and workspace from an "
            "allocator,\n   or with NULL from the library's pool again.",
            "void ", "set_allocator(const FpqAllocator *allocator)");
  } else {
    declare("The default, 0, is one for each processor.", "void ",
            "set_threads(int threads)");
    declare("Replaces the library's threads, or with NULL brings them back.",
            "void ", "set_loop(FpqParallelLoop loop, void *context)");
  }
  os << "#ifdef __cplusplus\n}\n#endif\n";
}
