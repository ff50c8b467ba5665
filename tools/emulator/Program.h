//===- Program.h - Parsed PTX -----------------------------------*- C++ -*-===//

#ifndef FPQ_TOOLS_EMULATOR_PROGRAM_H
#define FPQ_TOOLS_EMULATOR_PROGRAM_H

#include "Numbers.h"

#include <functional>
#include <map>
#include <vector>

namespace ptx {

class Warp;
/// Runs an instruction on a warp's active lanes.
using Action = std::function<void(Warp &)>;
/// Says whether an instruction that may block can run now.
using Condition = std::function<bool(Warp &)>;

/// Constants and the addresses of symbols live in registers too.
struct Operand {
  /// Several for `{a, b}`, `a|b` and `[map, {x, y}]`.
  std::vector<int> registers;
  int64_t offset = 0;
  bool isAddress = false;
  bool isNegated = false;
  /// For a single name: a label's, or a function's.
  std::string name;

  int get() const { return registers.at(0); }
};

struct Instruction {
  std::string text;
  std::string opcode;
  /// Whoever builds the action takes those that it knows. None may be left.
  std::vector<std::string> modifiers;
  std::vector<Operand> operands;
  std::optional<Operand> guard;
  size_t branchTarget = 0;

  Action action;
  Condition isReady;
  /// Whether all of a warp's threads must run it together.
  bool isCollective = false;

  /// Removes `modifier`, and returns whether it was there.
  bool take(const std::string &modifier);
  /// Removes the first of `choices` that is there, and returns it.
  std::string takeAny(std::initializer_list<const char *> choices);
  void expect(std::initializer_list<const char *> required);
  /// Removes the first type.
  Type takeType();
  /// Removes the first modifier that is `prefix` and a number, and returns that
  /// number.
  std::optional<int> takeNumber(const std::string &prefix);
  int operator[](size_t index) const { return operands.at(index).get(); }
};

/// Each returns nothing if the instruction is not of its family.
Action buildArithmetic(Instruction &in);
Action buildControl(Instruction &in);
Action buildTransfer(Instruction &in);
Action buildMatrixOp(Instruction &in);
Action buildTensorMemoryOp(Instruction &in);

struct Kernel {
  struct Parameter {
    size_t offset, size;
  };

  std::string name;
  /// The compute capability that it was written for, such as 90.
  int target = 0;
  std::vector<Parameter> parameters;
  std::vector<Instruction> instructions;
  /// Each register's name, and for a constant its value.
  std::vector<std::pair<std::string, uint64_t>> registers;
  /// Those such as `%tid.x`, which the launch sets.
  std::vector<int> specialRegisters;
  /// Those that hold an address in the block's own shared memory.
  std::vector<int> sharedSymbols;
  size_t localBytes = 0;
  /// Where dynamic shared memory starts.
  size_t staticSharedBytes = 0;
  size_t maxDynamicSharedBytes = 48 << 10;
  int maxThreads = 1024;
  unsigned clusterBlocks = 1;
  bool hasAtomics = false;
};

struct Program {
  /// Refuses an instruction or a modifier that it does not know.
  explicit Program(const std::string &text);

  int target = 0;
  /// Whether the target ends in `a`, and so runs on that chip alone.
  bool isSpecific = false;
  std::map<std::string, Kernel> kernels;
  std::vector<uint64_t> globals;
};

} // namespace ptx

#endif // FPQ_TOOLS_EMULATOR_PROGRAM_H
