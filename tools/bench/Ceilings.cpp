//===- Ceilings.cpp - What the processor can do at best -------------------===//
//
// Each runs on the runtime's threads, and Python times it.
//
//===----------------------------------------------------------------------===//

#include "fpq/Runtime/Runtime.h"

#include <cstring>

static constexpr int64_t kTileBytes = 64 << 10;
static constexpr int64_t kLookahead = 1024;

/// One load from each line brings in all of it.
static void readTile(void *data, int64_t tile, void *) {
  const volatile char *bytes = static_cast<char *>(data) + tile * kTileBytes;
  for (int64_t offset = 0; offset < kTileBytes; offset += 64) {
    __builtin_prefetch(const_cast<const char *>(bytes) + offset + kLookahead);
    (void)bytes[offset];
  }
}

#if defined(__x86_64__)
static constexpr int64_t kRounds = 20000;
static constexpr int64_t kChains = 12;

// Repeats `code` on twelve independent registers, whose number it knows as \i.
#define FPQ_PEAK_LOOP(name, code)                                              \
  __attribute__((target("avx512bw"))) static void name(void *, int64_t,        \
                                                       void *) {               \
    for (int64_t round = 0; round < kRounds; ++round)                          \
      asm volatile(".irp i,0,1,2,3,4,5,6,7,8,9,10,11\n" code "\n.endr" ::      \
                       : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5",       \
                         "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11",     \
                         "xmm14");                                             \
    asm volatile("vzeroall");                                                  \
  }

FPQ_PEAK_LOOP(multiplyFloats, "vfmadd231ps %%zmm15, %%zmm15, %%zmm\\i")
FPQ_PEAK_LOOP(dotHalves, "vdpbf16ps %%zmm15, %%zmm15, %%zmm\\i")
FPQ_PEAK_LOOP(dotBytes, "vpdpbusd %%zmm15, %%zmm15, %%zmm\\i")
FPQ_PEAK_LOOP(multiplyBytePairs, "vpmaddubsw %%zmm15, %%zmm15, %%zmm14\n"
                                 "vpaddw %%zmm14, %%zmm\\i, %%zmm\\i")
#endif

extern "C" {

/// Returns memory like that which holds fpq's weights.
void *fpqBenchAllocate(int64_t bytes) {
  return std::memset(fpqAlloc(bytes), 1, bytes);
}

void fpqBenchRead(void *data, int64_t bytes) {
  fpqParallelFor(readTile, data, bytes / kTileBytes, 0);
}

/// Runs nothing but multiply-adds on "int8", "bf16" or "f32", and returns how
/// many operations that was. Returns 0 without AVX-512.
int64_t fpqBenchPeak(const char *engine, int threads) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512bw")) {
    constexpr int64_t kTilesPerThread = 64;
    bool int8 = std::strcmp(engine, "int8") == 0;
    bool bf16 = std::strcmp(engine, "bf16") == 0;
    FpqTileFn loop = bf16                                   ? dotHalves
                     : !int8                                ? multiplyFloats
                     : __builtin_cpu_supports("avx512vnni") ? dotBytes
                                                            : multiplyBytePairs;
    fpqParallelFor(loop, nullptr, threads * kTilesPerThread, 0);
    return threads * kTilesPerThread * kRounds * kChains *
           (int8   ? 128
            : bf16 ? 64
                   : 32);
  }
#endif
  return 0;
}
}
