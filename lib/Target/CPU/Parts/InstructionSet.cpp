//===- InstructionSet.cpp - The table of CPU targets ----------------------===//

#include "InstructionSet.h"

#include "llvm/Target/TargetMachine.h"

using namespace mlir::fpq;
using namespace mlir::fpq::cpu;
using llvm::Triple;

static InstructionSet getAvx512() {
  InstructionSet set{Triple::x86_64,
                     "+avx512bw,+avx512vl",
                     /*lanes=*/16,
                     /*f32Blocking=*/{4, 4, 512, 8, 2},
                     /*int8Blocking=*/{2, 4, 512, 6},
                     /*attentionRows=*/6};
  // A Xeon's memory is far enough away that this reads a tenth faster.
  set.lookahead = 4096;
  set.pinConstraint = "v";
  set.hasSpareRegisters = true;
  set.lookUpFloats = "llvm.x86.avx512.permvar.sf.512";
  set.lookUpBytes = "llvm.x86.avx512.pshuf.b.512";
  set.multiplyBytePairs = "llvm.x86.avx512.pmaddubs.w.512";
  set.multiplyWordPairs = "llvm.x86.avx512.pmaddw.d.512";
  return set;
}

static InstructionSet withVnni(InstructionSet set) {
  set.features += ",+avx512vnni";
  set.dotBytes = "llvm.x86.avx512.vpdpbusd.512";
  return set;
}

static InstructionSet withVbmi(InstructionSet set) {
  set.features += ",+avx512vbmi";
  set.lookUpBytes = "llvm.x86.avx512.permvar.qi.512";
  set.ignoresHighIndexBits = true;
  set.lookUpManyBytes = "llvm.x86.avx512.vpermi2var.qi.512";
  return set;
}

static InstructionSet withBf16(InstructionSet set) {
  set.features += ",+avx512bf16";
  // This row is tuned on Zen 4, which prefers a shorter distance.
  set.lookahead = 1024;
  set.bf16Blocking = {2, 4, 512, 13, 1};
  set.lookUpBF16 = "llvm.x86.avx512.permvar.hi.512";
  set.dotBF16 = "llvm.x86.avx512bf16.dpbf16ps.512";
  return set;
}

/// No other processor has this feature as well as bf16. Kernels do not use it.
static InstructionSet tunedForZen5(InstructionSet set) {
  set.features += ",+avx512vp2intersect";
  // With Zen 4's distance, streaming is up to a fifth slower.
  set.lookahead = 4096;
  return set;
}

static InstructionSet getAvx2() {
  InstructionSet set{Triple::x86_64,
                     "+avx2,+fma",
                     /*lanes=*/8,
                     /*f32Blocking=*/{2, 4, 256, 6},
                     /*int8Blocking=*/{2, 4, 1024, 4},
                     /*attentionRows=*/6};
  set.pinConstraint = "x";
  set.lookUpFloats = "llvm.x86.avx2.permps";
  set.lookUpBytes = "llvm.x86.avx2.pshuf.b";
  set.multiplyBytePairs = "llvm.x86.avx2.pmadd.ub.sw";
  set.multiplyWordPairs = "llvm.x86.avx2.pmadd.wd";
  return set;
}

static InstructionSet withAvxVnni(InstructionSet set) {
  set.features += ",+avxvnni";
  set.int8Blocking = {2, 4, 1024, 5};
  set.dotBytes = "llvm.x86.avx512.vpdpbusd.256";
  // LLVM does not reorder such products.
  set.pinConstraint = {};
  return set;
}

static InstructionSet getNeon() {
  InstructionSet set{Triple::aarch64,
                     "+neon",
                     /*lanes=*/4,
                     /*f32Blocking=*/{4, 3, 256, 5},
                     /*int8Blocking=*/{2, 4, 1024, 6},
                     /*attentionRows=*/5};
  set.lookUpFloatsByByte = "llvm.aarch64.neon.tbl4";
  set.lookUpBytes = "llvm.aarch64.neon.tbl1";
  return set;
}

static InstructionSet withDotProduct(InstructionSet set) {
  set.features += ",+dotprod";
  set.dotBytes = "llvm.aarch64.neon.sdot";
  set.takesSignedWeights = true;
  return set;
}

static InstructionSet withI8mm(InstructionSet set) {
  set.features += ",+i8mm";
  set.multiplyByteMatrices = "llvm.aarch64.neon.smmla";
  return set;
}

static InstructionSet getPortable() {
  return {Triple::UnknownArch,
          "",
          /*lanes=*/4,
          /*f32Blocking=*/{2, 2, 256, 4},
          /*int8Blocking=*/{},
          /*attentionRows=*/4};
}

const InstructionSet &InstructionSet::get(const Processor &processor) {
  static const InstructionSet sets[] = {
      tunedForZen5(withBf16(withVbmi(withVnni(getAvx512())))),
      withBf16(withVbmi(withVnni(getAvx512()))),
      withBf16(withVnni(getAvx512())),
      withVbmi(withVnni(getAvx512())),
      withVnni(getAvx512()),
      getAvx512(),
      withAvxVnni(getAvx2()),
      getAvx2(),
      withI8mm(withDotProduct(getNeon())),
      withDotProduct(getNeon()),
      getNeon(),
  };
  static const InstructionSet portable = getPortable();
  const Triple &triple = processor.getTargetMachine().getTargetTriple();
  for (const InstructionSet &set : sets)
    if (set.architecture == triple.getArch() &&
        processor.hasFeatures(set.features))
      return set;
  return portable;
}
