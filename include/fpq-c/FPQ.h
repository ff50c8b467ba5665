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

/*===-- Schemes -----------------------------------------------------------===*/

/* What one scale covers. */
/* NOLINTNEXTLINE(performance-enum-size) */
typedef enum FpqSpan {
  FpqBlock,
  FpqMatrix,
  FpqTensor,
  FpqNested,
  FpqSuperBlock
} FpqSpan;

/* One level of scales, as docs/formats.md describes them. */
typedef struct FpqScaleLevel {
  MlirType type;
  /* A block size of 0 is a whole dimension. */
  intptr_t blockRank;
  const int64_t *block;
  FpqSpan span;
  bool divides;
  /* Null if there is none. */
  MlirType offset;
} FpqScaleLevel;

/* These get a `#fpq.scheme`. The text is a name, or is spelled out. */
MLIR_CAPI_EXPORTED FpqError fpqSchemeParse(MlirContext context,
                                           MlirStringRef text,
                                           MlirAttribute *result);
MLIR_CAPI_EXPORTED FpqError fpqSchemeGet(MlirType element, intptr_t numLevels,
                                         const FpqScaleLevel *levels,
                                         MlirAttribute *result);

/* These take a `#fpq.scheme`. One that has no name is always spelled out. */
MLIR_CAPI_EXPORTED void fpqSchemePrint(MlirAttribute scheme, bool spellOut,
                                       MlirStringCallback callback,
                                       void *userData);
MLIR_CAPI_EXPORTED MlirType fpqSchemeGetElement(MlirAttribute scheme);
MLIR_CAPI_EXPORTED int fpqSchemeGetElementBits(MlirAttribute scheme);
MLIR_CAPI_EXPORTED bool fpqSchemeHasTensorScale(MlirAttribute scheme);
MLIR_CAPI_EXPORTED intptr_t fpqSchemeGetNumLevels(MlirAttribute scheme);
MLIR_CAPI_EXPORTED FpqScaleLevel fpqSchemeGetLevel(MlirAttribute scheme,
                                                   intptr_t index);

/*===-- Types -------------------------------------------------------------===*/

/* Gets the `!fpq.tensor` that stands for the float tensor `logical`. The scheme
   is a name, or is spelled out. */
MLIR_CAPI_EXPORTED FpqError fpqTensorTypeGet(MlirType logical,
                                             MlirStringRef scheme,
                                             MlirType *result);
MLIR_CAPI_EXPORTED bool fpqTypeIsATensor(MlirType type);

/* These take an `!fpq.tensor`. */
MLIR_CAPI_EXPORTED MlirType fpqTensorTypeGetLogicalType(MlirType type);
MLIR_CAPI_EXPORTED MlirAttribute fpqTensorTypeGetScheme(MlirType type);
MLIR_CAPI_EXPORTED void fpqTensorTypePrintScheme(MlirType type,
                                                 MlirStringCallback callback,
                                                 void *userData);
MLIR_CAPI_EXPORTED void fpqTensorTypeSpellOutScheme(MlirType type,
                                                    MlirStringCallback callback,
                                                    void *userData);
MLIR_CAPI_EXPORTED intptr_t fpqTensorTypeGetNumParts(MlirType type);
MLIR_CAPI_EXPORTED MlirType fpqTensorTypeGetPart(MlirType type, intptr_t index);
MLIR_CAPI_EXPORTED MlirStringRef fpqTensorTypeGetPartName(MlirType type,
                                                          intptr_t index);

/*===-- Choosing layers ---------------------------------------------------===*/

/* One layer of a recipe. What the file leaves out is null, empty or 0. */
typedef struct FpqLayerChoice {
  MlirStringRef layer, scaleRule, activationScaleRule;
  MlirAttribute weights, activations;
  double activationScale;
} FpqLayerChoice;

/* Calls `callback` with each layer of a recipe, in the order of their names. */
MLIR_CAPI_EXPORTED FpqError
fpqReadRecipe(MlirContext context, MlirStringRef path,
              void (*callback)(const FpqLayerChoice *, void *), void *userData);

/* Matches a model's layers with the `entries` that a recipe names. */
typedef struct FpqOpaqueLayerIndex *FpqLayerIndex;
MLIR_CAPI_EXPORTED FpqLayerIndex
fpqLayerIndexCreate(intptr_t count, const MlirStringRef *entries);
MLIR_CAPI_EXPORTED void fpqLayerIndexDestroy(FpqLayerIndex index);
/* Returns the closest entry, or a string with null data. */
MLIR_CAPI_EXPORTED MlirStringRef fpqLayerIndexFind(FpqLayerIndex index,
                                                   MlirStringRef layer);
/* Fails if an entry matches none of the model's `layers`. */
MLIR_CAPI_EXPORTED FpqError fpqLayerIndexVerify(FpqLayerIndex index,
                                                intptr_t count,
                                                const MlirStringRef *layers);

/* The weight of a linear layer, or a table whose rows are looked up. */
typedef struct FpqMatrixShape {
  int64_t rows, columns;
  bool isTable;
} FpqMatrixShape;
/* Writes the name of the scheme that each of a model's matrices has by default.
 */
MLIR_CAPI_EXPORTED void fpqChooseDefaultSchemes(intptr_t count,
                                                const FpqMatrixShape *matrices,
                                                MlirStringRef *schemes);
/* The default's scheme for any other weight, and its scale rule for all. */
MLIR_CAPI_EXPORTED MlirStringRef fpqGetUsualScheme(void);
MLIR_CAPI_EXPORTED MlirStringRef fpqGetDefaultScaleRule(void);

/* A regular expression, as `include` and `exclude` take them. */
typedef struct FpqOpaquePattern *FpqPattern;
MLIR_CAPI_EXPORTED FpqError fpqPatternCreate(MlirStringRef text,
                                             FpqPattern *result);
MLIR_CAPI_EXPORTED void fpqPatternDestroy(FpqPattern pattern);
MLIR_CAPI_EXPORTED bool fpqPatternSearch(FpqPattern pattern,
                                         MlirStringRef name);

/*===-- The host codec ----------------------------------------------------===*/

/* The options of `fpq.quantize`. Empty strings are the defaults. */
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

/* Plans and packs `module` in place, and gives the type in which `target` takes
   the first weight that is an argument. It is null if no such weight is packed.
 */
MLIR_CAPI_EXPORTED FpqError fpqFindPackedType(MlirModule module,
                                              MlirStringRef target,
                                              MlirType *result);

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

/* Likewise, for weights of any size. The first step's bytes go to a file, which
   the second maps. That file must not change while the executable lives. */
MLIR_CAPI_EXPORTED FpqError fpqExecutableSave(MlirModule module,
                                              MlirStringRef target,
                                              MlirStringCallback callback,
                                              void *userData);
MLIR_CAPI_EXPORTED FpqError fpqExecutableOpen(MlirModule module,
                                              MlirStringRef target,
                                              MlirStringRef path,
                                              FpqExecutable *result);

/* Gives each resource that has no blob the tensor of its name in a safetensors
   file, or in a folder of them. */
MLIR_CAPI_EXPORTED FpqError fpqBindWeights(MlirModule module,
                                           MlirStringRef checkpoint);

/* Has `module` follow the `text` of a plan file, which errors call `name`. */
MLIR_CAPI_EXPORTED FpqError fpqAttachPlans(MlirModule module,
                                           MlirStringRef text,
                                           MlirStringRef name);
/* Changes `module`, and prints a plan file that has no plans yet. It lists the
   `matmuls`, with the schedules that `target` has for each. */
MLIR_CAPI_EXPORTED FpqError fpqListCandidates(MlirModule module,
                                              MlirStringRef target,
                                              MlirStringCallback callback,
                                              void *userData);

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
/* Has this thread's calls take their results and workspace from `allocator`,
   or with null from fpq's pool again. */
MLIR_CAPI_EXPORTED void fpqUseAllocator(const FpqAllocator *allocator);
MLIR_CAPI_EXPORTED FpqError fpqSynchronize(void);
/* Copies an array to the GPU, or from it. */
MLIR_CAPI_EXPORTED FpqError fpqArrayTransfer(MlirContext context,
                                             const FpqArray *array,
                                             bool toDevice, FpqArray *result);

#ifdef __cplusplus
}
#endif

#endif /* FPQ_C_FPQ_H */
