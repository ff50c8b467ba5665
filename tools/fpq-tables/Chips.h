//===- Chips.h - The tables of docs/gpu.md ----------------------*- C++ -*-===//

#ifndef FPQ_TOOLS_FPQ_TABLES_CHIPS_H
#define FPQ_TOOLS_FPQ_TABLES_CHIPS_H

#include "llvm/Support/raw_ostream.h"

/// Prints the instruction that multiplies each kind of pairing on each chip.
void printInstructions(llvm::raw_ostream &os);

/// Prints what a step of each schedule loads and computes.
void printSchedules(llvm::raw_ostream &os);

#endif // FPQ_TOOLS_FPQ_TABLES_CHIPS_H
