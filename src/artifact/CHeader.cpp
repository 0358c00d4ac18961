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
  symbol = "tenon_";
  for (char letter : llvm::sys::path::stem(objectPath))
    symbol += llvm::isAlnum(letter) ? letter : '_';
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
