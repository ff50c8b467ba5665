/*===- FPQ.h - The C API ------------------------------------------*- C -*-===*/

#ifndef FPQ_C_FPQ_H
#define FPQ_C_FPQ_H

#include "fpq-c/Array.h"

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

/*===-- Errors ------------------------------------------------------------===*/

/* Null on success. Otherwise the caller destroys it. Running out of memory is
   an error too; if that ends a pass, only destroy the module and its context.
 */
typedef struct FpqOpaqueError *FpqError;

/* Has a line for each diagnostic, with its location. */
MLIR_CAPI_EXPORTED const char *fpqErrorGetMessage(FpqError error);
MLIR_CAPI_EXPORTED void fpqErrorDestroy(FpqError error);

/*===-- Registration ------------------------------------------------------===*/

MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(FPQ, fpq);

/* Adds fpq, and all that its pipelines and `fpqExecutableCreate` need. */
MLIR_CAPI_EXPORTED void fpqRegisterDialects(MlirDialectRegistry registry);
/* Promises that each context of `registry` holds one module, and no clone of
   it. Passes then free the weights that they replace, which otherwise last as
   long as their context. */
MLIR_CAPI_EXPORTED void
fpqRegisterSingleModuleExtension(MlirDialectRegistry registry);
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
MLIR_CAPI_EXPORTED void fpqTensorTypeSpellOutScheme(MlirType type,
                                                    MlirStringCallback callback,
                                                    void *userData);
MLIR_CAPI_EXPORTED intptr_t fpqTensorTypeGetNumParts(MlirType type);
MLIR_CAPI_EXPORTED MlirType fpqTensorTypeGetPart(MlirType type, intptr_t index);

/*===-- The host codec ----------------------------------------------------===*/

/* As `fpq.quantize` takes them. Empty strings are the defaults. */
typedef struct FpqRecipe {
  MlirStringRef scaleRule, rounding;
  uint64_t seed, offset;
  /* Null, or the outermost scales as they are stored. */
  const FpqArray *scale;
} FpqRecipe;

/* Encodes the f32, bf16 or f16 array `values` in a scheme. `parts` has room for
   `fpqTensorTypeGetNumParts` results. */
MLIR_CAPI_EXPORTED FpqError fpqQuantize(MlirType type, FpqRecipe recipe,
                                        const FpqArray *values,
                                        FpqArray *parts);
/* Decodes `parts` into the result `values`, which is f32. */
MLIR_CAPI_EXPORTED FpqError fpqDequantize(MlirType type, const FpqArray *parts,
                                          FpqArray *values);

/* Rearranges parts between a `plain` type and the `packed` one that a target's
   `fpq.pack` gives it. Nested scales are decoded, and do not come back. */
MLIR_CAPI_EXPORTED FpqError fpqPack(MlirType plain, MlirType packed,
                                    const FpqArray *parts, FpqArray *results);
MLIR_CAPI_EXPORTED FpqError fpqUnpack(MlirType plain, MlirType packed,
                                      const FpqArray *parts, FpqArray *results);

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

/* The same in two steps, with an object between them that can be kept. It suits
   only this build of fpq, on a processor that prints the same. The second step
   takes the module as it was before the first. */
MLIR_CAPI_EXPORTED FpqError fpqExecutableEmitObject(MlirModule module,
                                                    MlirStringRef target,
                                                    MlirStringCallback callback,
                                                    void *userData);
MLIR_CAPI_EXPORTED FpqError fpqExecutableLoad(MlirModule module,
                                              MlirStringRef target,
                                              MlirStringRef object,
                                              FpqExecutable *result);

/* Gives each resource that has no blob the tensor of its name in a safetensors
   file, or in a folder of them. */
MLIR_CAPI_EXPORTED FpqError fpqBindWeights(MlirModule module,
                                           MlirStringRef checkpoint);

/* Calls a public function. Several threads may at once, if the context has
 * threading enabled. A scalar is an array of rank 0 on the host, and a
 * quantized tensor is its parts. */
MLIR_CAPI_EXPORTED FpqError fpqExecutableInvoke(
    FpqExecutable executable, MlirStringRef function, intptr_t numArguments,
    const FpqArray *arguments, intptr_t numResults, FpqArray *results);

/*===-- Devices -----------------------------------------------------------===*/

/* Prints this processor's triple, name and features. */
MLIR_CAPI_EXPORTED void fpqPrintProcessor(MlirStringCallback callback,
                                          void *userData);
/* Sizes fpq's pool. The default, 0, is a thread for each processor. */
MLIR_CAPI_EXPORTED void fpqUseThreads(int threads);
/* Replaces that pool, or with null brings it back. */
MLIR_CAPI_EXPORTED void fpqUseLoop(FpqParallelLoop loop, void *context);

/* Gives the GPU of this thread's context. A capability is 90 for sm_90. */
MLIR_CAPI_EXPORTED FpqError fpqGetDevice(int *ordinal, int *capability);
/* Sets the `CUstream` on which this thread's calls queue their work. */
MLIR_CAPI_EXPORTED void fpqUseStream(void *stream);
MLIR_CAPI_EXPORTED FpqError fpqSynchronize(void);
/* Copies an array to the GPU, or from it. */
MLIR_CAPI_EXPORTED FpqError fpqArrayTransfer(MlirContext context,
                                             const FpqArray *array,
                                             bool toDevice, FpqArray *result);

#ifdef __cplusplus
}
#endif

#endif /* FPQ_C_FPQ_H */
