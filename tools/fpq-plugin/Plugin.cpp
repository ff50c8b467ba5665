//===- Plugin.cpp - fpq for a stock mlir-opt ------------------------------===//

#include "fpq/Pipelines/Pipelines.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace mlir;

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "fpq", FPQ_VERSION,
          [](DialectRegistry *registry) { fpq::registerDialects(*registry); }};
}

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "fpq", FPQ_VERSION,
          fpq::registerPassesAndPipelines};
}
