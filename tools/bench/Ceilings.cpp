//===- Ceilings.cpp - What the processor can do at best -------------------===//
//
// Each runs on the runtime's threads, and Python times it.
//
//===----------------------------------------------------------------------===//

#include "fpq/Runtime/Runtime.h"

#include <cstring>
#include <string_view>
#include <utility>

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
  static void name(void *, int64_t, void *) {                                  \
    for (int64_t round = 0; round < kRounds; ++round)                          \
      asm volatile(".irp i,0,1,2,3,4,5,6,7,8,9,10,11\n" code "\n.endr" ::      \
                       : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5",       \
                         "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11",     \
                         "xmm14");                                             \
    asm volatile("vzeroupper");                                                \
  }

// The loops of one width, whose registers are named `r`.
#define FPQ_PEAK_LOOPS(suffix, r, encoding)                                    \
  FPQ_PEAK_LOOP(multiplyFloats##suffix,                                        \
                "vfmadd231ps " r "15, " r "15, " r "\\i")                      \
  FPQ_PEAK_LOOP(dotBytes##suffix,                                              \
                encoding " vpdpbusd " r "15, " r "15, " r "\\i")               \
  FPQ_PEAK_LOOP(multiplyBytePairs##suffix,                                     \
                "vpmaddubsw " r "15, " r "15, " r "14\n"                       \
                "vpaddw " r "14, " r "\\i, " r "\\i")                          \
  FPQ_PEAK_LOOP(multiplyWordPairs##suffix,                                     \
                "vpmaddwd " r "15, " r "15, " r "14\n"                         \
                "vpaddd " r "14, " r "\\i, " r "\\i")

FPQ_PEAK_LOOPS(256, "%%ymm", "%{vex%}")
FPQ_PEAK_LOOPS(512, "%%zmm", "")
FPQ_PEAK_LOOP(dotHalves, "vdpbf16ps %%zmm15, %%zmm15, %%zmm\\i")

/// Returns the loop of an engine, and how many products it has in 32 bits.
static std::pair<FpqTileFn, int64_t> getPeakLoop(std::string_view engine,
                                                 bool isWide, bool hasDot) {
  if (engine == "bf16")
    return {dotHalves, 2};
  if (engine == "int16")
    return {isWide ? multiplyWordPairs512 : multiplyWordPairs256, 2};
  if (engine != "int8")
    return {isWide ? multiplyFloats512 : multiplyFloats256, 1};
  if (hasDot)
    return {isWide ? dotBytes512 : dotBytes256, 4};
  return {isWide ? multiplyBytePairs512 : multiplyBytePairs256, 4};
}
#endif

extern "C" {

/// Returns memory like that which holds fpq's weights.
void *fpqBenchAllocate(int64_t bytes) {
  return std::memset(fpqAlloc(bytes), 1, bytes);
}

void fpqBenchRead(void *data, int64_t bytes) {
  fpqParallelFor(readTile, data, bytes / kTileBytes, 0);
}

/// Runs nothing but an engine's multiply-adds, in the host's instructions or in
/// those of AVX2 alone. Returns how many operations that was, or 0 without
/// AVX2.
int64_t fpqBenchPeak(const char *engine, bool onlyAvx2, int threads) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) {
    constexpr int64_t kTilesPerThread = 64;
    bool isWide = !onlyAvx2 && __builtin_cpu_supports("avx512bw");
    bool hasDot = isWide ? __builtin_cpu_supports("avx512vnni")
                         : !onlyAvx2 && __builtin_cpu_supports("avxvnni");
    auto [loop, products] = getPeakLoop(engine, isWide, hasDot);
    fpqParallelFor(loop, nullptr, threads * kTilesPerThread, 0);
    return threads * kTilesPerThread * kRounds * kChains * (isWide ? 16 : 8) *
           products * 2;
  }
#endif
  return 0;
}
}
