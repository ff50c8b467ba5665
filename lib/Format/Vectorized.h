//===- Vectorized.h - Loops that use the host's widest vectors --*- C++ -*-===//

#ifndef FPQ_LIB_FORMAT_VECTORIZED_H
#define FPQ_LIB_FORMAT_VECTORIZED_H

/// Compiles a function once for each vector width, to be picked at load time.
#if defined(__x86_64__)
#define FPQ_VECTORIZED                                                         \
  __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define FPQ_VECTORIZED
#endif

/// Keeps a lambda in such a function, where it gets that function's vectors.
#define FPQ_INLINE __attribute__((always_inline))

#endif // FPQ_LIB_FORMAT_VECTORIZED_H
