#include "formats/Source.h"

#include "formats/CustomOps.h"
#include "formats/ElementType.h"
#include "formats/FileKind.h"
#include "formats/onnx/Reader.h"
#include "formats/onnx/Writer.h"
#include "formats/torch/Reader.h"
#include "formats/torch/Writer.h"
#include "support/Error.h"
#include "support/InputFiles.h"

namespace tenon {

mlir::func::FuncOp modelOf(const Source &source) {
  return *source.module.get().getOps<mlir::func::FuncOp>().begin();
}

Array arrayOf(torch::WeightAttr weight, const WeightTable &weights) {
  const torch::Declaration &declared = weight.getTensorType().getDeclaration();
  DType dtype = dtypeOfElement(declared.element);
  return weights[weight.getPosition()].viewed(dtype, *declared.sizes);
}

Source readSource(StringRef path, const ReadOptions &options, mlir::MLIRContext &context) {
  try {
    noteInput(path, "the model");
    for (const std::string &custom : options.customOps)
      noteInput(custom, "a file of custom ops");
    llvm::StringMap<std::string> signatures = signaturesIn(options.cOps);
    MappedFile file = MappedFile::open(path);
    switch (kindOfFile(file.bytes)) {
    case FileKind::Onnx: {
      if (!options.function.empty())
        fail<UsageError>("--function picks a function of an MLIR file, and this model is ONNX");
      if (!options.parameters.empty())
        fail<UsageError>("--parameters is for an MLIR file, and this model is ONNX");
      onnx::ModelProto model = onnx::decodeModel(file.bytes);
      addFunctions(options.customOps, model, file);
      dropFunctions(signatures, model);
      onnx::TensorLoader loader(file, path, options.dataDirectory);
      Source source = onnx::buildSource(model, loader, options.keptOps, context);
      source.cFunctions = std::move(signatures);
      return source;
    }
    case FileKind::Mlir:
      return torch::readModule(file, path, options, context);
    case FileKind::ExportedProgram:
      fail("it is an exported PyTorch program, which only Python can read; use `tenon compile`");
    }
    fail<InternalError>("a kind of file has no reader");
  } catch (const torch::PlacedError &) {
    throw;
  } catch (const UsageError &) {
    throw;
  } catch (const Error &error) {
    fail("{0}: {1}", options.displayName.empty() ? path : StringRef(options.displayName),
         error.what());
  }
}

void writeSource(const Source &source, Format format, StringRef path) {
  if (format == Format::Onnx)
    onnx::writeModel(source, path);
  else
    torch::writeModule(source, path);
}

} // namespace tenon
