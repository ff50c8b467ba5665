//===- LayerNames.cpp - How users pick layers by name ---------------------===//

#include "fpq/Frontend/LayerNames.h"

#include "fpq/Support/Text.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/Support/Regex.h"

#include <regex>

using namespace mlir;
using namespace mlir::fpq;

llvm::Expected<NamePattern> fpq::compilePattern(StringRef text) {
  // LLVM's matcher takes `\d` for a `d`. It refuses the other extensions.
  auto posix = std::make_shared<llvm::Regex>(text);
  if (posix->isValid() && !llvm::Regex(R"(\\[[:alpha:]])").match(text))
    return [posix](StringRef name) { return posix->match(name); };
  try {
    // By default, libstdc++ backtracks, and overflows the stack on a long name.
    std::regex regex(text.str(), std::regex::ECMAScript |
                                     std::regex_constants::__polynomial);
    return [regex](StringRef name) {
      return std::regex_search(name.begin(), name.end(), regex);
    };
  } catch (const std::regex_error &error) {
    return llvm::createStringError(
        "pattern '" + text + "' is no regular expression: " + error.what());
  }
}

static StringRef dropPrefix(StringRef name) { return name.split('.').second; }

void LayerIndex::add(StringRef entry) {
  entry = *entries.emplace(entry).first;
  for (StringRef end = dropPrefix(entry); !end.empty(); end = dropPrefix(end))
    bySuffix[end].insert(entry);
}

SmallVector<StringRef> LayerIndex::find(StringRef layer) const {
  SmallVector<StringRef> matches;
  auto addExact = [&](StringRef name) {
    if (auto exact = entries.find(name); exact != entries.end())
      matches.push_back(*exact);
  };
  addExact(layer);
  if (auto longer = bySuffix.find(layer); longer != bySuffix.end())
    llvm::append_range(matches, longer->second);
  for (StringRef end = dropPrefix(layer); !end.empty(); end = dropPrefix(end))
    addExact(end);
  return matches;
}

llvm::Error LayerIndex::verify(ArrayRef<StringRef> layers) const {
  DenseSet<StringRef> used;
  for (StringRef layer : layers)
    used.insert_range(find(layer));
  auto unused = llvm::find_if(
      entries, [&](StringRef entry) { return !used.contains(entry); });
  if (unused == entries.end())
    return llvm::Error::success();

  // A prefix that the entry leaves out does not count against a layer.
  auto getDistance = [&](StringRef layer) {
    return layer.take_back(unused->size()).edit_distance(*unused);
  };
  const StringRef *nearest =
      llvm::min_element(layers, [&](StringRef a, StringRef b) {
        return getDistance(a) < getDistance(b);
      });
  return llvm::createStringError(
      "the recipe's '" + escapeText(*unused) + "' is no layer of the model" +
      (layers.empty() ? ""
                      : "; the nearest is '" + escapeText(*nearest) + "'"));
}
