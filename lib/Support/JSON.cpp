//===- JSON.cpp - JSON from users' files ----------------------------------===//

#include "fpq/Support/JSON.h"

static constexpr int kMaxNesting = 64;

llvm::Expected<llvm::json::Value> mlir::fpq::parseJSON(llvm::StringRef text) {
  int depth = 0;
  bool isQuoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"')
      isQuoted = !isQuoted;
    else if (isQuoted)
      i += text[i] == '\\';
    else if (text[i] == ']' || text[i] == '}')
      --depth;
    else if ((text[i] == '[' || text[i] == '{') && ++depth > kMaxNesting)
      return llvm::createStringError("is nested deeper than the limit of " +
                                     llvm::Twine(kMaxNesting));
  }
  return llvm::json::parse(text);
}
