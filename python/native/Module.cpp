//===- Module.cpp - Parses, compiles and calls a module -------------------===//

#include "Native.h"

#include "mlir-c/BuiltinAttributes.h"
#include "mlir-c/BuiltinTypes.h"

using namespace mlir::fpq;
using namespace mlir::fpq::python;

static MlirAttribute getAttribute(MlirOperation op, const std::string &name) {
  return mlirOperationGetAttributeByName(op, wrap(name));
}

/// Converts integers, strings, and arrays and dictionaries of them. Any other
/// attribute becomes None.
static nb::object describeAttribute(MlirAttribute attr) {
  if (mlirAttributeIsAInteger(attr))
    return nb::int_(mlirIntegerAttrGetValueInt(attr));
  if (mlirAttributeIsAString(attr)) {
    MlirStringRef text = mlirStringAttrGetValue(attr);
    return nb::bytes(text.data, text.length);
  }
  if (mlirAttributeIsAArray(attr)) {
    nb::list list;
    for (intptr_t i = 0; i < mlirArrayAttrGetNumElements(attr); ++i)
      list.append(describeAttribute(mlirArrayAttrGetElement(attr, i)));
    return list;
  }
  if (!mlirAttributeIsADictionary(attr))
    return nb::none();
  nb::dict dict;
  for (intptr_t i = 0; i < mlirDictionaryAttrGetNumElements(attr); ++i) {
    auto [name, value] = mlirDictionaryAttrGetElement(attr, i);
    MlirStringRef key = mlirIdentifierStr(name);
    dict[nb::bytes(key.data, key.length)] = describeAttribute(value);
  }
  return dict;
}

/// Returns the fields of Python's `Declaration`.
static nb::tuple getDeclaration(MlirOperation function) {
  MlirType type = mlirTypeAttrGetValue(getAttribute(function, "function_type"));
  MlirAttribute resultAttrs = getAttribute(function, "res_attrs");
  nb::list arguments, results;
  for (intptr_t i = 0; i < mlirFunctionTypeGetNumInputs(type); ++i)
    arguments.append(describeType(mlirFunctionTypeGetInput(type, i)));
  for (intptr_t i = 0; i < mlirFunctionTypeGetNumResults(type); ++i)
    results.append(describeType(mlirFunctionTypeGetResult(type, i)));
  return nb::make_tuple(
      unwrap(mlirStringAttrGetValue(getAttribute(function, "sym_name"))),
      arguments, results,
      resultAttrs.ptr ? describeAttribute(resultAttrs) : nb::none());
}

/// MLIR refuses bytecode whose address is less aligned than its blobs are.
static MlirModule parse(MlirContext context, MlirStringRef source) {
  constexpr std::string_view kBytecodeMagic = "ML\xEFR";
  if (std::string_view(source.data, source.length).substr(0, 4) !=
      kBytecodeMagic)
    return mlirModuleCreateParse(context, source);
  struct alignas(4096) Page {
    char bytes[4096];
  };
  std::vector<Page> pages(source.length / sizeof(Page) + 1);
  auto *copy = reinterpret_cast<char *>(pages.data());
  std::memcpy(copy, source.data, source.length);
  return mlirModuleCreateParse(context,
                               mlirStringRefCreate(copy, source.length));
}

namespace {
/// Passes each piece of a stream to `write`, so that no more than one weight is
/// copied.
struct Sink {
  static void pass(MlirStringRef piece, void *data) {
    auto &sink = *static_cast<Sink *>(data);
    nb::gil_scoped_acquire lock;
    try {
      if (!sink.error)
        sink.write(nb::bytes(piece.data, piece.length));
    } catch (...) {
      sink.error = std::current_exception();
    }
  }

  void rethrow() const {
    if (error)
      std::rethrow_exception(error);
  }

  const nb::callable &write;
  std::exception_ptr error = nullptr;
};

/// A module in a context of its own, so that its weights die with it. Only
/// `invoke` may be called from several threads.
class Module {
public:
  explicit Module(const nb::bytes &source) {
    MlirStringRef text = wrapBytes(source);
    UnlockedScope unlocked;
    module = parse(context, text);
    if (mlirModuleIsNull(module))
      context.fail();
  }
  ~Module() {
    fpqExecutableDestroy(executable);
    mlirModuleDestroy(module);
  }

  std::vector<nb::tuple> getPublicFunctions() const {
    std::vector<nb::tuple> functions;
    for (MlirOperation op =
             mlirBlockGetFirstOperation(mlirModuleGetBody(module));
         !mlirOperationIsNull(op); op = mlirOperationGetNextInBlock(op)) {
      MlirAttribute visibility = getAttribute(op, "sym_visibility");
      if (unwrap(mlirIdentifierStr(mlirOperationGetName(op))) == "func.func" &&
          (!visibility.ptr ||
           unwrap(mlirStringAttrGetValue(visibility)) == "public"))
        functions.push_back(getDeclaration(op));
    }
    return functions;
  }

  std::optional<std::string> findPackedType(const std::string &target) const {
    MlirType type;
    checkUnlocked(
        [&] { return fpqFindPackedType(module, wrap(target), &type); });
    return type.ptr ? std::optional(print(mlirTypePrint, type)) : std::nullopt;
  }

  void writeBytecode(const nb::callable &write) const {
    Sink sink{write};
    mlirOperationWriteBytecode(mlirModuleGetOperation(module), Sink::pass,
                               &sink);
    sink.rethrow();
  }

  void save(const std::string &target, const nb::callable &write) const {
    Sink sink{write};
    checkUnlocked([&] {
      return fpqExecutableSave(module, wrap(target), Sink::pass, &sink);
    });
    sink.rethrow();
  }

  void open(const std::string &target, const std::string &path) {
    checkUnlocked([&] {
      return fpqExecutableOpen(module, wrap(target), wrap(path), &executable);
    });
    allowThreads();
  }

  nb::bytes emitObject(const std::string &target) const {
    std::string object;
    checkUnlocked([&] {
      return fpqExecutableEmitObject(module, wrap(target), append, &object);
    });
    return nb::bytes(object.data(), object.size());
  }

  void compile(const std::string &target,
               const std::optional<nb::bytes> &object) {
    std::optional<MlirStringRef> code;
    if (object)
      code = wrapBytes(*object);
    checkUnlocked([&] {
      return code ? fpqExecutableLoad(module, wrap(target), *code, &executable)
                  : fpqExecutableCreate(module, wrap(target), &executable);
    });
    allowThreads();
  }

  nb::list invoke(const std::string &name,
                  const std::vector<Borrowed> &arguments,
                  const std::vector<const Delivery *> &deliveries,
                  const Delivery &call) const {
    std::vector<FpqArray> inputs = view(arguments), results(deliveries.size());
    call.useStream();
    auto run = [&] {
      return fpqExecutableInvoke(executable, wrap(name), inputs.size(),
                                 inputs.data(), results.size(), results.data());
    };
    std::optional<CallerMemory> memory;
    if (call.memory.is_valid())
      memory.emplace(call).run(run);
    else
      checkUnlocked(run);
    nb::list list;
    for (size_t i = 0; i < results.size(); ++i)
      list.append(memory ? memory->deliver(results[i], *deliveries[i])
                         : deliveries[i]->deliver(results[i]));
    return list;
  }

  Context context;
  MlirModule module{};

private:
  /// This turns on its locks, since calls on several threads make types.
  void allowThreads() const { mlirContextEnableMultithreading(context, true); }

  FpqExecutable executable = nullptr;
};
} // namespace

void python::bindModule(nb::module_ &module) {
  nb::class_<Module>(module, "Module")
      .def(nb::init<const nb::bytes &>())
      .def("__str__",
           [](const Module &self) {
             return print(mlirOperationPrint,
                          mlirModuleGetOperation(self.module));
           })
      .def("get_remarks",
           [](const Module &self) { return self.context.remarks; })
      .def("get_public_functions", &Module::getPublicFunctions)
      .def("bind_weights",
           [](const Module &self, const std::string &path) {
             checkUnlocked(
                 [&] { return fpqBindWeights(self.module, wrap(path)); });
           })
      .def("run",
           [](const Module &self, const std::string &pipeline) {
             checkUnlocked(
                 [&] { return fpqRunPipeline(self.module, wrap(pipeline)); });
           })
      .def("attach_plans",
           [](const Module &self, const nb::bytes &text,
              const std::string &name) {
             check(fpqAttachPlans(self.module, wrapBytes(text), wrap(name)));
           })
      .def("list_candidates",
           [](const Module &self, const std::string &target) {
             std::string text;
             checkUnlocked([&] {
               return fpqListCandidates(self.module, wrap(target), append,
                                        &text);
             });
             return text;
           })
      .def("find_packed_type", &Module::findPackedType)
      .def("write_bytecode", &Module::writeBytecode)
      .def("emit_object", &Module::emitObject)
      .def("save", &Module::save)
      .def("open", &Module::open)
      .def("compile", &Module::compile, nb::arg(), nb::arg().none())
      .def("invoke", &Module::invoke);
}
