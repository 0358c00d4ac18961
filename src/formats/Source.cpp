#include "formats/Source.h"

#include "formats/FileKind.h"
#include "formats/onnx/Reader.h"
#include "formats/torch/Reader.h"
#include "support/Error.h"

namespace tenon {

Source readSource(StringRef path, const ReadOptions &options, mlir::MLIRContext &context) {
  try {
    MappedFile file = MappedFile::open(path);
    switch (kindOfFile(file.bytes)) {
    case FileKind::Onnx: {
      onnx::TensorLoader loader(file, path, options.dataDirectory);
      return onnx::buildSource(onnx::decodeModel(file.bytes), loader, context);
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

} // namespace tenon
