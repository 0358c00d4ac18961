#include "formats/CustomOps.h"

#include "llvm/BinaryFormat/ELF.h"

#include <map>

namespace tenon {
namespace {

std::string opOf(const onnx::FunctionProto &function) {
  return function.domain.empty() ? function.name.str()
                                 : (function.domain + "." + function.name).str();
}

bool hasExternalData(const onnx::GraphProto &graph);

bool isExternal(const onnx::TensorProto &tensor) {
  return tensor.isExternal || llvm::any_of(tensor.sparseParts, isExternal);
}

bool holdsExternalData(const onnx::AttributeProto &attribute) {
  return (attribute.tensor && isExternal(*attribute.tensor)) ||
         (attribute.graph && hasExternalData(*attribute.graph));
}

bool hasExternalData(const onnx::GraphProto &graph) {
  return llvm::any_of(graph.initializers, isExternal) ||
         llvm::any_of(graph.nodes, [](const onnx::NodeProto &node) {
           return llvm::any_of(node.attributes, holdsExternalData);
         });
}

/// Gives none for an object file.
std::vector<onnx::FunctionProto> readFunctions(StringRef path, MappedFile &keeper) {
  try {
    MappedFile library = MappedFile::open(path);
    if (library.bytes.starts_with(llvm::ELF::ElfMagic))
      return {};
    std::vector<onnx::FunctionProto> functions = onnx::decodeModel(library.bytes).functions;
    check(!functions.empty(), "it has no functions");
    keeper.owner = std::make_shared<std::pair<MappedFile, MappedFile>>(keeper, library);
    return functions;
  } catch (const Error &error) {
    fail<UsageError>("--custom-ops takes object files and ONNX files of functions; {0}: {1}", path,
                     error.what());
  }
}

} // namespace

void addFunctions(ArrayRef<std::string> paths, onnx::ModelProto &model, MappedFile &file) {
  struct Definition {
    StringRef message;
    StringRef origin;
  };
  std::map<std::pair<std::string, StringRef>, Definition> known;
  for (const onnx::FunctionProto &function : model.functions)
    known[{opOf(function), function.overload}] = {function.message, "the model"};

  for (const std::string &path : paths) {
    for (const onnx::FunctionProto &function : readFunctions(path, file)) {
      std::string op = opOf(function);
      if (hasExternalData(function.body) || llvm::any_of(function.defaults, holdsExternalData))
        fail<UsageError>("--custom-ops: the function '{0}' of {1} has external data; save its "
                         "tensors inside that file",
                         op, path);
      auto [first, isNew] = known.insert({{op, function.overload}, {function.message, path}});
      if (first->second.message != function.message)
        fail<UsageError>("--custom-ops: {0} and {1} define the function '{2}' differently",
                         first->second.origin, path, op);
      if (isNew)
        model.functions.push_back(function);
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

void dropFunctions(const llvm::StringMap<std::string> &signatures, onnx::ModelProto &model) {
  llvm::erase_if(model.functions, [&](const onnx::FunctionProto &function) {
    return signatures.contains(opOf(function));
  });
}

} // namespace tenon
