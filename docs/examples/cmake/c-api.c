// Quantizes a weight, compiles a matmul and calls it, all through the C API.

#include "fpq-c/FPQ.h"

#include "mlir-c/BuiltinAttributes.h"
#include "mlir-c/BuiltinTypes.h"

#include <stdio.h>
#include <stdlib.h>

#define TEXT mlirStringRefCreateFromCString

static const char kModule[] =
    "!w = !fpq.tensor<2x32xf32, mxfp4>\n"
    "func.func @f(%x: tensor<1x32xf32>, %w: !w) -> tensor<1x2xf32> {\n"
    "  %c = arith.constant dense<0.0> : tensor<1x2xf32>\n"
    "  %y = fpq.matmul ins(%x, %w : tensor<1x32xf32>, !w)\n"
    "                  outs(%c : tensor<1x2xf32>) -> tensor<1x2xf32>\n"
    "  return %y : tensor<1x2xf32>\n"
    "}";

/// Prints an error, and returns whether there was one.
static bool report(FpqError error) {
  if (error)
    printf("error: %s\n", fpqErrorGetMessage(error));
  fpqErrorDestroy(error);
  return error != NULL;
}

static void require(FpqError error) {
  if (report(error))
    exit(1);
}

int main(void) {
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  fpqRegisterDialects(registry);
  fpqRegisterPasses();
  MlirContext context = mlirContextCreateWithRegistry(registry, false);

  float w[64], x[32];
  for (int i = 0; i < 64; ++i)
    w[i] = i < 32 ? 2.9F : -0.7F;
  for (int i = 0; i < 32; ++i)
    x[i] = 1;
  FpqArray weight = {w, FpqF32, 2, {2, 32}, NULL}, decoded, y;
  FpqArray arguments[3] = {{x, FpqF32, 2, {1, 32}, NULL}};

  MlirType logical = mlirRankedTensorTypeGet(
      2, weight.sizes, mlirF32TypeGet(context), mlirAttributeGetNull());
  MlirType type;
  FpqRecipe recipe = {TEXT("floor"), TEXT("nearest"), 0, 0, NULL};
  require(fpqTensorTypeGet(logical, TEXT("mxfp4"), &type));
  require(fpqQuantize(type, recipe, &weight, &arguments[1]));
  require(fpqDequantize(type, &arguments[1], &decoded));
  printf("%d parts; 2.9 became %g\n", (int)fpqTensorTypeGetNumParts(type),
         *(float *)decoded.data);

  MlirModule module = mlirModuleCreateParse(context, TEXT(kModule));
  FpqExecutable executable;
  require(fpqRunPipeline(module, TEXT("canonicalize,cse")));
  require(fpqExecutableCreate(module, TEXT("cpu"), &executable));
  require(fpqExecutableInvoke(executable, TEXT("f"), 3, arguments, 1, &y));
  printf("y = %g %g\n", ((float *)y.data)[0], ((float *)y.data)[1]);

  // Errors come back as values.
  report(
      fpqTensorTypeGet(fpqTensorTypeGetLogicalType(type), TEXT("fp5"), &type));
  report(fpqRunPipeline(module, TEXT("fpq-quantize{weights=fp5}")));
  arguments[0].sizes[1] = 31;
  report(fpqExecutableInvoke(executable, TEXT("f"), 3, arguments, 1, &y));

  FpqArray *results[] = {&y, &decoded, &arguments[1], &arguments[2]};
  for (int i = 0; i < 4; ++i)
    fpqArrayFree(results[i]);
  fpqExecutableDestroy(executable);
  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  mlirDialectRegistryDestroy(registry);
  return 0;
}
