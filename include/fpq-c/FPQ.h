/*===- FPQ.h - The C API ------------------------------------------*- C -*-===*/

#ifndef FPQ_C_FPQ_H
#define FPQ_C_FPQ_H

#include "fpq-c/Array.h"

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

/*===-- Errors ------------------------------------------------------------===*/

/* Null on success. Otherwise the caller destroys it. */
typedef struct FpqOpaqueError *FpqError;

/* Has a line for each diagnostic, with its location. */
MLIR_CAPI_EXPORTED const char *fpqErrorGetMessage(FpqError error);
MLIR_CAPI_EXPORTED void fpqErrorDestroy(FpqError error);

/*===-- Registration ------------------------------------------------------===*/

MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(FPQ, fpq);

/* Adds fpq, and all that its pipelines and `fpqExecutableCreate` need. */
MLIR_CAPI_EXPORTED void fpqRegisterDialects(MlirDialectRegistry registry);
/* Registers fpq's and upstream's passes by name. It may be called again. */
MLIR_CAPI_EXPORTED void fpqRegisterPasses(void);

/* Runs passes such as "fpq-quantize{weights=nvfp4},canonicalize". */
MLIR_CAPI_EXPORTED FpqError fpqRunPipeline(MlirModule module,
                                           MlirStringRef pipeline);

/*===-- Types -------------------------------------------------------------===*/

/* Gets the `!fpq.tensor` that stands for the float tensor `logical`. The scheme
   is a name, or is spelled out. */
MLIR_CAPI_EXPORTED FpqError fpqTensorTypeGet(MlirType logical,
                                             MlirStringRef scheme,
                                             MlirType *result);
MLIR_CAPI_EXPORTED bool fpqTypeIsATensor(MlirType type);

/* These take an `!fpq.tensor`. */
MLIR_CAPI_EXPORTED MlirType fpqTensorTypeGetLogicalType(MlirType type);
MLIR_CAPI_EXPORTED void fpqTensorTypePrintScheme(MlirType type,
                                                 MlirStringCallback callback,
                                                 void *userData);
MLIR_CAPI_EXPORTED intptr_t fpqTensorTypeGetNumParts(MlirType type);
MLIR_CAPI_EXPORTED MlirType fpqTensorTypeGetPart(MlirType type, intptr_t index);

/*===-- The host codec ----------------------------------------------------===*/

/* As the attributes of `fpq.quantize`. Empty strings are the defaults. */
typedef struct FpqRecipe {
  MlirStringRef scaleRule, rounding;
  uint64_t seed;
} FpqRecipe;

/* Encodes the f32 array `values` in a scheme. `parts` has room for
   `fpqTensorTypeGetNumParts` results. */
MLIR_CAPI_EXPORTED FpqError fpqQuantize(MlirType type, FpqRecipe recipe,
                                        const FpqArray *values,
                                        FpqArray *parts);
/* Decodes `parts` into the result `values`, which is f32. */
MLIR_CAPI_EXPORTED FpqError fpqDequantize(MlirType type, const FpqArray *parts,
                                          FpqArray *values);

/* Frees a result of any function here. */
MLIR_CAPI_EXPORTED void fpqArrayFree(FpqArray *array);

/*===-- Compiling and calling ---------------------------------------------===*/

typedef struct FpqOpaqueExecutable *FpqExecutable;

/* Lowers `module` in place and compiles it, for "cpu", "reference" or a chip.
   The module's context must outlive the result. */
MLIR_CAPI_EXPORTED FpqError fpqExecutableCreate(MlirModule module,
                                                MlirStringRef target,
                                                FpqExecutable *result);
MLIR_CAPI_EXPORTED void fpqExecutableDestroy(FpqExecutable executable);

/* Calls a public function. Several threads may at once, if the context has
 * threading enabled. A scalar is an array of rank 0 on the host, and a
 * quantized tensor is its parts. */
MLIR_CAPI_EXPORTED FpqError fpqExecutableInvoke(
    FpqExecutable executable, MlirStringRef function, intptr_t numArguments,
    const FpqArray *arguments, intptr_t numResults, FpqArray *results);

#ifdef __cplusplus
}
#endif

#endif /* FPQ_C_FPQ_H */
