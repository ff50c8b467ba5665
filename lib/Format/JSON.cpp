//===- JSON.cpp - JSON from users' files ----------------------------------===//

#include "fpq/Format/JSON.h"

using namespace llvm;

static constexpr int kMaxNesting = 64;

Expected<json::Value> mlir::fpq::parseJSON(StringRef text) {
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
      return createStringError("is nested deeper than the limit of " +
                               Twine(kMaxNesting));
  }
  return json::parse(text);
}
