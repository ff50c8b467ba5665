//===- JSON.cpp - JSON from users' files ----------------------------------===//

#include "fpq/Support/JSON.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/MemoryBuffer.h"

using llvm::createStringError;
using llvm::StringRef;
using llvm::Twine;
namespace json = llvm::json;

static constexpr size_t kMaxNesting = 64, kMaxFileBytes = 100'000'000;

namespace {
/// An object or an array that the scan is inside of.
struct Scope {
  /// Notes the text of a member. Returns false if its key had another value.
  bool add(StringRef value) {
    StringRef old = std::exchange(values[key], value);
    return old.empty() || expectedToOptional(json::parse(old)) ==
                              expectedToOptional(json::parse(value));
  }

  /// Where the current key or value starts.
  size_t start;
  StringRef key = {};
  llvm::StringMap<StringRef> values = {};
};
} // namespace

llvm::Expected<json::Value> mlir::fpq::parseJSON(StringRef text) {
  std::vector<Scope> scopes;
  bool isQuoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      isQuoted = !isQuoted;
    } else if (isQuoted) {
      i += text[i] == '\\';
    } else if (text[i] == '[' || text[i] == '{') {
      scopes.push_back({i + 1});
      if (scopes.size() > kMaxNesting)
        return createStringError("is nested deeper than the limit of " +
                                 Twine(kMaxNesting));
    } else if (!scopes.empty() && StringRef(":,]}").contains(text[i])) {
      Scope &scope = scopes.back();
      StringRef piece = text.slice(std::exchange(scope.start, i + 1), i).trim();
      if (text[i] == ':')
        scope.key = piece;
      else if (!scope.key.empty() && !scope.add(piece))
        return createStringError(scope.key + " has two values");
      if (text[i] == ']' || text[i] == '}')
        scopes.pop_back();
    }
  }
  return json::parse(text);
}

llvm::Expected<json::Value> mlir::fpq::readJSONFile(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file)
    return llvm::errorCodeToError(file.getError());
  return parseJSONFile((*file)->getBuffer());
}

llvm::Expected<json::Value> mlir::fpq::parseJSONFile(StringRef text) {
  if (text.size() > kMaxFileBytes)
    return createStringError("is larger than the limit of " +
                             Twine(kMaxFileBytes) + " bytes");
  llvm::ArrayRef<char> bytes(text.data(), text.size());
  std::string decoded;
  if (llvm::hasUTF16ByteOrderMark(bytes) &&
      llvm::convertUTF16ToUTF8String(bytes, decoded))
    text = decoded;
  text.consume_front("\xEF\xBB\xBF");
  return parseJSON(text);
}
