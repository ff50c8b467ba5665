/*===- Array.h - What crosses between C and fpq -------------------*- C -*-===*/

#ifndef FPQ_C_ARRAY_H
#define FPQ_C_ARRAY_H

#include <stdbool.h>
#include <stdint.h>

/* A bool takes a byte, and an index is an i64. */
/* NOLINTNEXTLINE(performance-enum-size) */
typedef enum FpqElement {
  FpqBool,
  FpqI8,
  FpqI16,
  FpqI32,
  FpqI64,
  FpqF16,
  FpqBF16,
  FpqF32,
  FpqF64
} FpqElement;

#define FPQ_MAX_RANK 8

/* A row-major array. With a GPU as the target, `data` is on the device. */
typedef struct FpqArray {
  void *data;
  FpqElement element;
  int32_t rank;
  int64_t sizes[FPQ_MAX_RANK];
  /* Set in a result, until that is freed. */
  void *owner;
} FpqArray;

/* Calls `task(data, i)` for each i below `count`, in any order and on any
   threads, and returns when all are done. */
typedef void (*FpqParallelLoop)(void *context, void (*task)(void *, int64_t),
                                void *data, int64_t count);

#define FPQ_ALLOCATOR_ALIGNMENT 32

/* Gives a GPU's memory, or NULL, in the order of the stream of the call that
   asks. A workspace is freed when its kernels are queued, not when they end. */
typedef struct FpqAllocator {
  void *(*allocate)(void *context, int64_t bytes);
  void (*free)(void *context, void *memory);
  void *context;
} FpqAllocator;

#endif /* FPQ_C_ARRAY_H */
