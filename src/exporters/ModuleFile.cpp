#include "exporters/ModuleFile.h"

#include "formats/iree/Dialects.h"
#include "support/Error.h"
#include "support/OutputFile.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"

namespace tenon {
namespace {

/// Holds a failure back until `finish`, since no exception may pass through MLIR's printers.
class FileStream final : public raw_ostream {
public:
  explicit FileStream(StringRef path) : file(path) { SetBufferSize(1 << 20); }
  ~FileStream() override { flush(); }

  void finish() {
    flush();
    if (failure)
      std::rethrow_exception(failure);
    file.finish();
  }

private:
  void write_impl(const char *bytes, size_t size) override {
    position += size;
    try {
      if (!failure)
        file.write({bytes, size});
    } catch (const Error &) {
      failure = std::current_exception();
    }
  }
  uint64_t current_pos() const override { return position; }

  OutputFile file;
  uint64_t position = 0;
  std::exception_ptr failure;
};

} // namespace

void allowUnregisteredOps(mlir::MLIRContext &context) {
  context.allowUnregisteredDialects();
  context.loadDialect<mlir::func::FuncDialect>();
}

void writeModule(mlir::ModuleOp module, bool isBytecode, StringRef path) {
  FileStream stream(path);
  if (!isBytecode)
    module.print(stream, mlir::OpPrintingFlags().assumeVerified());
  else if (failed(mlir::writeBytecodeToFile(module, stream)))
    fail<InternalError>("the export cannot be written as bytecode");
  stream.finish();
}

void printModule(StringRef path, mlir::MLIRContext &context, StringRef outputPath) {
  iree::loadDialects(context);
  auto module = mlir::parseSourceFile<mlir::ModuleOp>(path, &context);
  check(bool(module), "{0} is no module that Tenon exported", path);
  writeModule(*module, false, outputPath);
}

} // namespace tenon
