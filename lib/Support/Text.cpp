//===- Text.cpp - Users' text on a terminal -------------------------------===//

#include "fpq/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Unicode.h"

/// Returns the length of the first character if it is printable, or else 0.
static size_t getPrintableLength(llvm::StringRef text) {
  const llvm::UTF8 *next = text.bytes_begin();
  llvm::UTF32 character = 0;
  bool isPrintable =
      llvm::convertUTF8Sequence(&next, text.bytes_end(), &character,
                                llvm::strictConversion) == llvm::conversionOK &&
      llvm::sys::unicode::isPrintable(static_cast<int>(character));
  return isPrintable ? next - text.bytes_begin() : 0;
}

std::string mlir::fpq::escapeText(llvm::StringRef text, llvm::StringRef kept) {
  std::string escaped;
  while (!text.empty()) {
    size_t length = kept.contains(text.front()) ? 1 : getPrintableLength(text);
    if (length > 0)
      escaped += text.take_front(length);
    else
      escaped += "\\" + llvm::toHex(text.take_front());
    text = text.drop_front(std::max<size_t>(length, 1));
  }
  return escaped;
}
