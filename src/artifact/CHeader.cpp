#include "artifact/CHeader.h"

#include "support/Error.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <fstream>

namespace tenon {

static constexpr llvm::StringLiteral mark = "// Written by Tenon";

/// The user names only the object file, and may have a header of that name.
static bool holdsOtherText(const std::string &path) {
  std::string firstLine;
  return llvm::sys::fs::exists(path) &&
         !(llvm::sys::fs::is_regular_file(path) && std::getline(std::ifstream(path), firstLine) &&
           StringRef(firstLine).starts_with(mark));
}

/// Punctuation becomes `_`. Bytes outside ASCII are spelled in hex, so that such names stay apart.
static std::string symbolFor(StringRef name) {
  std::string symbol = "tenon_";
  for (char letter : name)
    if (llvm::isASCII(letter))
      symbol += llvm::isAlnum(letter) ? letter : '_';
    else
      symbol += "x" + llvm::toHex(StringRef(&letter, 1));
  return symbol;
}

/// A header of Tenon's beside `path` whose name gives the same symbol, or nothing.
static std::string namesakeOf(StringRef path, StringRef symbol) {
  namespace paths = llvm::sys::path;
  std::error_code error;
  StringRef folder = paths::has_parent_path(path) ? paths::parent_path(path) : ".";
  for (llvm::sys::fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error))
    if (const std::string &other = entry->path();
        paths::extension(other) == ".h" && paths::stem(other) != paths::stem(path) &&
        symbolFor(paths::stem(other)) == symbol && !holdsOtherText(other))
      return other;
  return "";
}

/// A name from the model must not end its comment, nor continue it.
static std::string commentOn(StringRef kind, const Port &port) {
  std::string text =
      tenon::format("///   {0} {1}: {2} {3}", kind, port.name, port.dtype, bracketed(port.shape));
  std::ranges::replace_if(text, [](char letter) { return !llvm::isPrint(letter); }, '_');
  return text + '\n';
}

CHeader::CHeader(StringRef objectPath) {
  if (objectPath == "-" || objectPath.ends_with(".h"))
    fail<UsageError>("--emit object writes NAME.o and NAME.h; give -o a file such as model.o");
  llvm::SmallString<128> beside = objectPath;
  llvm::sys::path::replace_extension(beside, "h");
  path = beside.str();
  if (llvm::sys::path::stem(objectPath) == "tenon")
    fail<UsageError>("the header '{0}' would hide the runtime's tenon.h; give -o another name",
                     path);
  if (holdsOtherText(path))
    fail<UsageError>("--emit object would overwrite '{0}', which Tenon did not write; "
                     "give -o another name",
                     path);
  symbol = symbolFor(llvm::sys::path::stem(objectPath));
  // From static libraries, a linker would take either model for both.
  if (std::string other = namesakeOf(path, symbol); !other.empty())
    fail<UsageError>("'{0}' declares {1} already, and so would '{2}'; give -o another name", other,
                     symbol, path);
}

std::string CHeader::textFor(const Artifact &artifact) const {
  std::string ports;
  auto addPorts = [&](ArrayRef<Port> inputs, ArrayRef<Port> outputs) {
    for (const Port &port : inputs)
      if (!port.initialOffset && !port.isCarried)
        ports += commentOn("input", port);
    for (const Port &port : outputs)
      if (!port.writes && !port.isCarried)
        ports += commentOn("output", port);
  };
  addPorts(artifact.inputs, artifact.outputs);
  for (auto [position, entry] : llvm::enumerate(artifact.furtherEntries)) {
    ports += tenon::format("/// Entry point {0}:\n", position + 1);
    addPorts(entry.inputs, entry.outputs);
  }
  return tenon::format("{3} {0}. Link with its object file and Tenon's runtime.\n\n"
                       "#pragma once\n\n"
                       "#include <tenon.h>\n\n"
                       "/// For `tenonModelLoadLinked(&{1}, options, &model)`.\n"
                       "{2}"
                       "#ifdef __cplusplus\n"
                       "extern \"C\" const TenonLinkedModel {1};\n"
                       "#else\n"
                       "extern const TenonLinkedModel {1};\n"
                       "#endif\n",
                       TENON_VERSION, symbol, ports, mark);
}

} // namespace tenon
