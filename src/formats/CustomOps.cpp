#include "formats/CustomOps.h"

#include "llvm/BinaryFormat/ELF.h"

namespace tenon {

void addFunctions(ArrayRef<std::string> paths, onnx::ModelProto &model, MappedFile &file) {
  for (const std::string &path : paths) {
    try {
      MappedFile library = MappedFile::open(path);
      if (library.bytes.starts_with(llvm::ELF::ElfMagic))
        continue;
      std::vector<onnx::FunctionProto> functions = onnx::decodeModel(library.bytes).functions;
      check(!functions.empty(), "it has no functions");
      // Of two functions with one name, the reader takes the later.
      model.functions.insert(model.functions.begin(), functions.begin(), functions.end());
      file.owner = std::make_shared<std::pair<MappedFile, MappedFile>>(file, library);
    } catch (const Error &error) {
      fail<UsageError>("--custom-ops takes object files and ONNX files of functions; {0}: {1}",
                       path, error.what());
    }
  }
}

llvm::StringMap<std::string> signaturesIn(ArrayRef<std::string> declarations) {
  llvm::StringMap<std::string> signatures;
  for (StringRef declaration : declarations) {
    auto [op, signature] = declaration.split('=');
    if (op.trim().empty() || signature.trim().empty())
      fail<UsageError>("--c-op '{0}': expected OP=FUNCTION(INPUTS) -> OUTPUTS", declaration);
    if (signatures.try_emplace(op.trim(), signature.trim()).first->second != signature.trim())
      fail<UsageError>("--c-op: '{0}' has two functions", op.trim());
  }
  return signatures;
}

} // namespace tenon
