//===- InstructionSet.cpp - The CPU targets -------------------------------===//

#include "InstructionSet.h"

#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace mlir::fpq::cpu;
using llvm::Triple;

static InstructionSet getAvx512() {
  InstructionSet set{Triple::x86_64, "+avx512bw,+avx512vl",
                     /*lanes=*/16,
                     /*floatSchedule=*/{4, 4, 64, 6},
                     /*byteSchedule=*/{2, 4, 512, 6}};
  set.lookUpFloats = "llvm.x86.avx512.permvar.sf.512";
  set.lookUpBytes = "llvm.x86.avx512.pshuf.b.512";
  set.multiplyBytePairs = "llvm.x86.avx512.pmaddubs.w.512";
  set.multiplyWordPairs = "llvm.x86.avx512.pmaddw.d.512";
  return set;
}

static InstructionSet getAvx512Vnni() {
  InstructionSet set = getAvx512();
  set.features = "+avx512bw,+avx512vl,+avx512vnni";
  set.dotBytes = "llvm.x86.avx512.vpdpbusd.512";
  return set;
}

static InstructionSet getAvx512VnniVbmi() {
  InstructionSet set = getAvx512Vnni();
  set.features = "+avx512bw,+avx512vl,+avx512vnni,+avx512vbmi";
  set.lookUpBytes = "llvm.x86.avx512.permvar.qi.512";
  set.ignoresHighIndexBits = true;
  return set;
}

static InstructionSet getAvx2() {
  InstructionSet set{Triple::x86_64, "+avx2,+fma",
                     /*lanes=*/8,
                     /*floatSchedule=*/{2, 3, 256, 6},
                     /*byteSchedule=*/{2, 3, 1024, 4}};
  set.lookUpBytes = "llvm.x86.avx2.pshuf.b";
  set.multiplyBytePairs = "llvm.x86.avx2.pmadd.ub.sw";
  set.multiplyWordPairs = "llvm.x86.avx2.pmadd.wd";
  return set;
}

static InstructionSet getPortable() {
  return {Triple::UnknownArch, "", /*lanes=*/4,
          /*floatSchedule=*/{2, 2, 256, 4}, /*byteSchedule=*/{}};
}

const InstructionSet &InstructionSet::get(const Processor &processor) {
  static const InstructionSet sets[] = {getAvx512VnniVbmi(), getAvx512Vnni(),
                                        getAvx512(), getAvx2()};
  static const InstructionSet portable = getPortable();
  const Triple &triple = processor.getTargetMachine().getTargetTriple();
  for (const InstructionSet &set : sets)
    if (set.architecture == triple.getArch() &&
        processor.hasFeatures(set.features))
      return set;
  return portable;
}
