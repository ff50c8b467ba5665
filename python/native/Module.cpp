//===- Module.cpp - Parses, compiles and calls a module -------------------===//

#include "Native.h"

#include "mlir-c/BuiltinAttributes.h"
#include "mlir-c/BuiltinTypes.h"

using namespace mlir::fpq;
using namespace mlir::fpq::python;

/// A name, the types of the arguments and results, and the argument that each
/// result updates or -1.
using Declaration = std::tuple<std::string, std::vector<std::string>,
                               std::vector<std::string>, std::vector<int64_t>>;

static MlirAttribute getAttribute(MlirOperation op, const std::string &name) {
  return mlirOperationGetAttributeByName(op, wrap(name));
}

static std::string unwrap(MlirStringRef text) {
  return {text.data, text.length};
}

static Declaration getDeclaration(MlirOperation function) {
  Declaration declaration;
  auto &[name, arguments, results, updates] = declaration;
  name = unwrap(mlirStringAttrGetValue(getAttribute(function, "sym_name")));
  MlirType type = mlirTypeAttrGetValue(getAttribute(function, "function_type"));
  MlirAttribute resultAttrs = getAttribute(function, "res_attrs");
  for (intptr_t i = 0; i < mlirFunctionTypeGetNumInputs(type); ++i)
    arguments.push_back(
        print(mlirTypePrint, mlirFunctionTypeGetInput(type, i)));
  for (intptr_t i = 0; i < mlirFunctionTypeGetNumResults(type); ++i) {
    results.push_back(print(mlirTypePrint, mlirFunctionTypeGetResult(type, i)));
    MlirAttribute index =
        resultAttrs.ptr
            ? mlirDictionaryAttrGetElementByName(
                  mlirArrayAttrGetElement(resultAttrs, i), wrap("fpq.updates"))
            : resultAttrs;
    updates.push_back(index.ptr && mlirAttributeIsAInteger(index)
                          ? mlirIntegerAttrGetValueInt(index)
                          : -1);
  }
  return declaration;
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
/// A module in a context of its own, which takes its weights with it. Only
/// `invoke` may be called from several threads.
class Module {
public:
  explicit Module(const nb::bytes &source) {
    MlirStringRef text = mlirStringRefCreate(source.c_str(), source.size());
    UnlockedScope unlocked;
    module = parse(context, text);
    if (mlirModuleIsNull(module))
      context.fail();
  }
  ~Module() {
    fpqExecutableDestroy(executable);
    mlirModuleDestroy(module);
  }

  std::vector<Declaration> getPublicFunctions() const {
    std::vector<Declaration> functions;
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
      code = mlirStringRefCreate(object->c_str(), object->size());
    checkUnlocked([&] {
      return code ? fpqExecutableLoad(module, wrap(target), *code, &executable)
                  : fpqExecutableCreate(module, wrap(target), &executable);
    });
    // For its locks: calls make types.
    mlirContextEnableMultithreading(context, true);
  }

  nb::list invoke(const std::string &name,
                  const std::vector<Borrowed> &arguments,
                  const std::vector<const Delivery *> &deliveries,
                  const Delivery &call) const {
    std::vector<FpqArray> inputs = view(arguments), results(deliveries.size());
    call.useStream();
    checkUnlocked([&] {
      return fpqExecutableInvoke(executable, wrap(name), inputs.size(),
                                 inputs.data(), results.size(), results.data());
    });
    nb::list list;
    for (size_t i = 0; i < results.size(); ++i)
      list.append(deliveries[i]->deliver(results[i]));
    return list;
  }

  Context context;
  MlirModule module{};

private:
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
      .def("emit_object", &Module::emitObject)
      .def("compile", &Module::compile, nb::arg(), nb::arg().none())
      .def("invoke", &Module::invoke);
}
