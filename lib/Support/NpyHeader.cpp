//===- NpyHeader.cpp - The start of a NumPy file --------------------------===//

#include "NpyHeader.h"

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

static constexpr StringLiteral kMagic = "\x93NUMPY";
/// As in NumPy.
static constexpr size_t kMaxNpyHeaderBytes = 10'000;

/// Returns the group that `pattern` captures in the value of `key`.
static std::optional<StringRef> findValue(StringRef dictionary, StringRef key,
                                          StringRef pattern) {
  SmallVector<StringRef> groups;
  llvm::Regex regex(("['\"]" + key + "['\"] *: *" + pattern).str());
  if (!regex.match(dictionary, &groups))
    return std::nullopt;
  return groups[1];
}

static llvm::Expected<NpyHeader> parseDictionary(StringRef text) {
  auto type = findValue(text, "descr", "['\"]([^'\"]*)['\"]");
  auto order = findValue(text, "fortran_order", "(True|False)");
  auto shape = findValue(text, "shape", "\\(([^)]*)\\)");
  if (!type && findValue(text, "descr", "(\\[)"))
    return createStringError("holds records, not numbers");
  if (!type || !order || !shape)
    return createStringError("has a malformed header");

  NpyHeader header;
  header.fortranOrder = *order == "True";
  header.bigEndian = type->starts_with(">");
  StringRef code = type->ltrim("<>|=");
  if (!llvm::is_contained({"f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2",
                           "u4", "u8", "b1", "V2"},
                          code))
    return createStringError("has dtype '" + *type +
                             "', which is no float, integer or bool");
  header.kind = code[0];
  header.elementBytes = code[1] - '0';

  for (StringRef item : llvm::split(shape->trim(", "), ',')) {
    // Python 2 wrote sizes as 3L.
    int64_t size = 0;
    if (item.empty())
      continue;
    if (item.trim(" L").getAsInteger(10, size) || size < 0)
      return createStringError("has a malformed shape (" + *shape + ")");
    header.shape.push_back(size);
  }
  return header;
}

llvm::Expected<NpyHeader> NpyHeader::consume(StringRef &file) {
  if (file.starts_with("PK"))
    return createStringError("is an archive (.npz or .pt); save one array with "
                             "numpy.save");
  if (!file.consume_front(kMagic))
    return createStringError(file.empty() ? "is empty" : "is no .npy file");

  // The version takes two bytes. From 2 on, the length takes four.
  size_t start = file.starts_with("\x01") ? 4 : 6;
  if (file.size() < start)
    return createStringError("is truncated in its header");
  if (file[0] < 1 || file[0] > 3)
    return createStringError("has the unknown .npy version " +
                             Twine(static_cast<int>(file[0])));
  size_t length = start == 4 ? llvm::support::endian::read16le(file.data() + 2)
                             : llvm::support::endian::read32le(file.data() + 2);
  if (length > kMaxNpyHeaderBytes)
    return createStringError("has a header past the limit of " +
                             Twine(kMaxNpyHeaderBytes) + " bytes");
  if (file.size() < start + length)
    return createStringError("is truncated in its header");
  StringRef dictionary = file.substr(start, length);
  file = file.drop_front(start + length);
  return parseDictionary(dictionary);
}

void NpyHeader::write(raw_ostream &os) const {
  std::string sizes;
  for (int64_t size : shape)
    sizes += std::to_string(size) + ",";
  std::string text = llvm::formatv(
      "{{'descr': '{0}{1}{2}', 'fortran_order': False, 'shape': ({3})}",
      elementBytes == 1 ? '|' : '<', kind, elementBytes, sizes);
  // The data starts on a multiple of 64.
  size_t prefix = kMagic.size() + 4;
  text.resize(llvm::alignTo(prefix + text.size() + 1, 64) - prefix - 1, ' ');
  os << kMagic << '\x01' << '\x00';
  llvm::support::endian::write<uint16_t>(os, text.size() + 1,
                                         llvm::endianness::little);
  os << text << '\n';
}

std::string NpyHeader::getTypeName() const {
  if (kind == 'b')
    return "bool";
  const char *name = kind == 'f'   ? "float"
                     : kind == 'i' ? "int"
                     : kind == 'u' ? "uint"
                                   : "void";
  return name + std::to_string(elementBytes * 8);
}
