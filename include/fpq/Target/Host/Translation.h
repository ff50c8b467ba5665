//===- Translation.h - From the LLVM dialect to LLVM IR ---------*- C++ -*-===//

#ifndef FPQ_TARGET_HOST_TRANSLATION_H
#define FPQ_TARGET_HOST_TRANSLATION_H

#include "fpq/Target/Host/Processor.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/CodeGen.h"

namespace mlir::fpq {

/// A lowered module as LLVM IR, in which the weights are external symbols.
/// Translated as initializers, they would cost six times their size in memory.
struct Translation {
  /// Takes the weights out of `module`. They stay in its context.
  static llvm::Expected<Translation> get(ModuleOp module);

  llvm::Error optimize();
  /// Defines the weights as strings, which LLVM holds at their own size.
  llvm::Error includeWeights();
  llvm::Error emit(llvm::CodeGenFileType type, raw_ostream &os);

  Processor processor;
  llvm::StringMap<ArrayRef<char>> weights;
  std::unique_ptr<llvm::LLVMContext> context;
  std::unique_ptr<llvm::Module> code;
};

/// Adds `void(int64_t *slots)`, which reads the scalar arguments of `entry`
/// from the first slots and writes the scalars of its result to those that
/// follow. Hides `entry`, which could stand in for `main` or for a function of
/// the C library.
llvm::Function *addSlotWrapper(llvm::Function &entry);

std::string getWrapperName(StringRef entry);

} // namespace mlir::fpq

#endif // FPQ_TARGET_HOST_TRANSLATION_H
