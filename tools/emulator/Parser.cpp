//===- Parser.cpp - Parses PTX --------------------------------------------===//

#include "Memory.h"
#include "Program.h"

#include <algorithm>
#include <cstring>
#include <sstream>
#include <utility>

using namespace ptx;

//===----------------------------------------------------------------------===//
// Modifiers
//===----------------------------------------------------------------------===//

bool Instruction::take(const std::string &modifier) {
  auto found = std::find(modifiers.begin(), modifiers.end(), modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

std::string Instruction::takeAny(std::initializer_list<const char *> choices) {
  for (const char *choice : choices)
    if (take(choice))
      return choice;
  return "";
}

void Instruction::expect(std::initializer_list<const char *> required) {
  for (const char *modifier : required)
    require(take(modifier), "lacks a modifier");
}

Type Instruction::takeType() {
  for (const std::string &modifier : modifiers)
    if (std::optional<Type> type = Type::parse(modifier);
        type && take(modifier))
      return *type;
  throw Fault("lacks a type");
}

std::optional<int> Instruction::takeNumber(const std::string &prefix) {
  for (const std::string &modifier : modifiers) {
    if (modifier.rfind(prefix, 0) != 0 || !isdigit(modifier[prefix.size()]))
      continue;
    int number = std::stoi(modifier.substr(prefix.size()));
    take(modifier);
    return number;
  }
  return std::nullopt;
}

static void buildAction(Instruction &in) {
  for (auto *build : {buildControl, buildTransfer, buildMatrixOp,
                      buildTensorMemoryOp, buildArithmetic})
    if (!in.action)
      in.action = build(in);
  require(in.action && in.modifiers.empty(), "unknown instruction");
}

//===----------------------------------------------------------------------===//
// Statements
//===----------------------------------------------------------------------===//

static std::vector<std::string> tokenize(const std::string &text) {
  auto isWord = [&](size_t i) {
    return isalnum(text[i]) || (text[i] && std::strchr("_$%.", text[i])) ||
           (text[i] == ':' && (text[i + 1] == ':' || text[i - 1] == ':'));
  };
  std::vector<std::string> tokens;
  for (size_t i = 0, end = 0; i < text.size(); i = end) {
    end = i + 1;
    if (text.compare(i, 2, "//") == 0) {
      end = text.find('\n', i);
    } else if (!isspace(text[i])) {
      while (isWord(i) && isWord(end))
        ++end;
      tokens.push_back(text.substr(i, end - i));
    }
  }
  return tokens;
}

static uint64_t parseNumber(const std::string &token) {
  bool isFloat = token.size() > 2 && std::strchr("fFdD", token[1]);
  return isFloat ? std::stoull(token.substr(2), nullptr, 16)
                 : std::stoull(token, nullptr, 0);
}

static size_t allocate(size_t &used, size_t size, size_t alignment) {
  used = (used + alignment - 1) / alignment * alignment + size;
  return used - size;
}

namespace {
class Parser {
public:
  Parser(const std::string &text, Program &program)
      : tokens(tokenize(text)), program(program) {}

  void parseModule() {
    while (position < tokens.size()) {
      std::string token = next();
      if (token == ".version" || token == ".address_size") {
        next();
      } else if (token == ".target") {
        program.isSpecific = peek().back() == 'a';
        program.target = std::stoi(next().substr(3));
      } else if (token == ".entry") {
        parseKernel();
      } else if (token == ".func") {
        skipPast(";");
      } else if (token == ".global" || token == ".shared") {
        parseModuleVariable(token == ".shared");
      } else if (token != ".visible" && token != ".extern") {
        throw Fault("unknown directive " + token);
      }
    }
  }

private:
  struct Variable {
    std::string name;
    size_t size = 0, alignment = 0;
  };

  const std::string &peek() const { return tokens.at(position); }
  const std::string &next() { return tokens.at(position++); }
  bool accept(const char *token) { return peek() == token && ++position; }
  void skipPast(const char *token) {
    while (next() != token) {
    }
  }

  Variable parseVariable() {
    Variable variable;
    while (peek()[0] == '.') {
      std::string word = next().substr(1);
      if (word == "align")
        variable.alignment = parseNumber(next());
      else if (std::optional<Type> type = Type::parse(word))
        variable.size = type->bits / 8;
    }
    variable.alignment = std::max(variable.alignment, variable.size);
    variable.name = next();
    if (accept("[")) {
      variable.size *= peek() == "]" ? 0 : parseNumber(next());
      next();
    }
    return variable;
  }

  void parseModuleVariable(bool isShared) {
    Variable variable = parseVariable();
    if (isShared) {
      require(variable.size == 0, "shared memory is a kernel's, or dynamic");
      dynamicShared = variable.name;
      return skipPast(";");
    }
    uint64_t address = getGlobalMemory().allocate(variable.size);
    uint8_t *bytes = getGlobalMemory().locate(address, variable.size);
    std::memset(bytes, 0, variable.size);
    for (std::string token = next(); token != ";"; token = next())
      if (isdigit(token[0]))
        *bytes++ = parseNumber(token);
    program.globals.push_back(globals[variable.name] = address);
  }

  int getRegister(const std::string &name) {
    auto [entry, isNew] = registers.try_emplace(name, kernel->registers.size());
    if (isNew)
      kernel->registers.emplace_back(name, 0xDEADBEEFDEADBEEF);
    if (isNew && (name.find('.') != std::string::npos || name == "%laneid" ||
                  name == "%cluster_ctarank"))
      kernel->specialRegisters.push_back(entry->second);
    return entry->second;
  }

  int define(const std::string &name, uint64_t value) {
    int index = getRegister(name);
    kernel->registers[index].second = value;
    return index;
  }

  void parseKernel() {
    kernel = &program.kernels[peek()];
    kernel->name = next();
    kernel->target = program.target;
    registers.clear();
    for (const auto &[name, address] : globals)
      define(name, address);

    size_t parameterBytes = 0;
    for (next(); !accept(")"); accept(",")) {
      auto [name, size, alignment] = parseVariable();
      kernel->parameters.push_back(
          {allocate(parameterBytes, size, alignment), size});
      define(name, kernel->parameters.back().offset);
    }
    while (!accept("{"))
      if (std::string word = next(); word == ".maxntid" || word == ".reqntid")
        kernel->maxThreads = parseNumber(next());
      else if (word == ".reqnctapercluster")
        kernel->clusterBlocks = parseNumber(next());

    parseScope();
    require(branches.empty(), "a branch has no label");
    kernel->sharedSymbols.push_back(
        define(dynamicShared, allocate(kernel->staticSharedBytes, 0, 1024)));
  }

  /// Parses up to the closing brace. Labels are the scope's own.
  void parseScope() {
    std::map<std::string, size_t> labels;
    std::vector<size_t> outerBranches = std::exchange(branches, {});
    while (!accept("}")) {
      if (accept("{")) {
        parseScope();
      } else if (peek()[0] == '.') {
        parseDeclaration();
      } else if (tokens.at(position + 1) == ":") {
        labels[next()] = kernel->instructions.size();
        next();
      } else {
        parseInstruction();
      }
    }
    for (size_t index : branches) {
      Instruction &branch = kernel->instructions[index];
      if (auto label = labels.find(branch.operands[0].name);
          label != labels.end())
        branch.branchTarget = label->second;
      else
        outerBranches.push_back(index);
    }
    branches = outerBranches;
  }

  void parseDeclaration() {
    std::string space = next();
    if (space == ".local" || space == ".param" || space == ".shared") {
      auto [name, size, alignment] = parseVariable();
      if (space == ".shared")
        kernel->sharedSymbols.push_back(
            define(name, allocate(kernel->staticSharedBytes, size, alignment)));
      else
        define(name, allocate(kernel->localBytes, size, alignment));
    } else if (space.rfind(".reg", 0) != 0 && space != ".pragma") {
      throw Fault("unknown directive " + space);
    }
    skipPast(";");
  }

  int parseValue() {
    bool isNegative = accept("-");
    const std::string &token = next();
    if (!isdigit(token[0]))
      return getRegister(token);
    uint64_t value = isNegative ? -parseNumber(token) : parseNumber(token);
    return define(std::to_string(value), value);
  }

  Operand parseOperand() {
    Operand operand;
    operand.isNegated = accept("!");
    operand.isAddress = accept("[");
    int depth = operand.isAddress ? 1 : 0;
    do {
      depth += accept("{") || accept("(") ? 1 : 0;
      operand.name = peek();
      operand.registers.push_back(parseValue());
      if (accept("+"))
        operand.offset = kernel->registers[parseValue()].second;
      while (depth > 0 && (accept("}") || accept(")") || accept("]")))
        --depth;
    } while (depth > 0 ? accept(",") : accept("|"));
    return operand;
  }

  void parseInstruction() {
    Instruction &in = kernel->instructions.emplace_back();
    for (size_t i = position; tokens.at(i) != ";" && i < position + 12; ++i)
      in.text += (i == position || tokens[i] == "," ? "" : " ") + tokens[i];
    if (accept("@"))
      in.guard = parseOperand();
    std::istringstream parts(next());
    std::getline(parts, in.opcode, '.');
    for (std::string part; std::getline(parts, part, '.');)
      in.modifiers.push_back(part);
    for (; !accept(";"); accept(","))
      in.operands.push_back(parseOperand());
    kernel->hasAtomics |= in.opcode == "atom";
    if (in.opcode == "bra")
      branches.push_back(kernel->instructions.size() - 1);
    try {
      buildAction(in);
    } catch (const std::exception &error) {
      throw Fault(std::string(error.what()) + ": " + in.text);
    }
  }

  std::vector<std::string> tokens;
  size_t position = 0;
  Program &program;
  std::map<std::string, uint64_t> globals;
  std::string dynamicShared;

  Kernel *kernel = nullptr;
  std::map<std::string, int> registers;
  /// Those of the scope that have no target yet.
  std::vector<size_t> branches;
};
} // namespace

Program::Program(const std::string &text) { Parser(text, *this).parseModule(); }
