//===- Features.cpp - What this processor can run -------------------------===//

#include "fpq/Runtime/Library.h"

#include <string_view>
#include <vector>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

/// Returns the features that this processor lacks, of those that LLVM may use
/// unasked.
static std::vector<const char *> listMissingFeatures() {
  std::vector<const char *> missing;
  [[maybe_unused]] auto check = [&](const char *name, bool isPresent) {
    if (!isPresent)
      missing.push_back(name);
  };
#if defined(__x86_64__)
  struct Leaf {
    Leaf(unsigned leaf, unsigned subleaf) {
      __get_cpuid_count(leaf, subleaf, &a, &b, &c, &d);
    }
    unsigned a = 0, b = 0, c = 0, d = 0;
  } basic(1, 0), extended(7, 0), later(7, 1), amd(0x80000001, 0);
  // The system must also save the wider registers.
  unsigned saved = 0, high = 0;
  if (basic.c & bit_OSXSAVE)
    __asm__("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
  check("avx512f", (extended.b & bit_AVX512F) && (saved & 0xE6) == 0xE6);
  check("avx2", extended.b & bit_AVX2);
  check("avx", (basic.c & bit_AVX) && (saved & 6) == 6);
  check("avx512bf16", later.a & 1 << 5);
  check("avx512bitalg", extended.c & bit_AVX512BITALG);
  check("avx512bw", extended.b & bit_AVX512BW);
  check("avx512cd", extended.b & bit_AVX512CD);
  check("avx512dq", extended.b & bit_AVX512DQ);
  check("avx512fp16", extended.d & 1 << 23);
  check("avx512ifma", extended.b & bit_AVX512IFMA);
  check("avx512vbmi", extended.c & bit_AVX512VBMI);
  check("avx512vbmi2", extended.c & bit_AVX512VBMI2);
  check("avx512vl", extended.b & bit_AVX512VL);
  check("avx512vnni", extended.c & bit_AVX512VNNI);
  check("avx512vpopcntdq", extended.c & bit_AVX512VPOPCNTDQ);
  check("avx10.1", later.d & 1 << 19);
  check("avxifma", later.a & 1 << 23);
  check("avxneconvert", later.d & 1 << 5);
  check("avxvnni", later.a & 1 << 4);
  check("avxvnniint8", later.d & 1 << 4);
  check("bmi", extended.b & bit_BMI);
  check("bmi2", extended.b & bit_BMI2);
  check("egpr", later.d & 1 << 21);
  check("f16c", basic.c & bit_F16C);
  check("fma", basic.c & bit_FMA);
  check("fma4", amd.c & bit_FMA4);
  check("gfni", extended.c & bit_GFNI);
  check("lzcnt", amd.c & bit_LZCNT);
  check("movbe", basic.c & bit_MOVBE);
  check("popcnt", basic.c & bit_POPCNT);
  check("sse3", basic.c & bit_SSE3);
  check("sse4.1", basic.c & bit_SSE4_1);
  check("sse4.2", basic.c & bit_SSE4_2);
  check("sse4a", amd.c & bit_SSE4a);
  check("ssse3", basic.c & bit_SSSE3);
  check("tbm", amd.c & bit_TBM);
  check("xop", amd.c & bit_XOP);
#elif defined(__aarch64__)
  unsigned long first = getauxval(AT_HWCAP), second = getauxval(AT_HWCAP2);
  check("bf16", second & HWCAP2_BF16);
  check("dotprod", first & HWCAP_ASIMDDP);
  check("fp16fml", first & HWCAP_ASIMDFHM);
  check("fullfp16", first & HWCAP_ASIMDHP);
  check("i8mm", second & HWCAP2_I8MM);
  check("rdm", first & HWCAP_ASIMDRDM);
  check("sha3", first & HWCAP_SHA3);
  check("sve", first & HWCAP_SVE);
  check("sve2", second & HWCAP2_SVE2);
#endif
  return missing;
}

const char *mlir::fpq::findMissingFeature(const char *features) {
  static const std::vector<const char *> missing = listMissingFeatures();
  std::string_view list = features;
  for (std::string_view name : missing)
    for (size_t at = list.find(name, 1); at != std::string_view::npos;
         at = list.find(name, at + 1))
      if (list[at - 1] == ',' && features[at + name.size()] == ',')
        return name.data();
  return nullptr;
}
