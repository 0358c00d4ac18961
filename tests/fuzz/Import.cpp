#include "frontend/Import.h"

#include "Fuzzer.h"
#include "core/ir/Ops.h"

#include "mlir/IR/Verifier.h"

namespace tenon::fuzz {

void importModel(std::string_view bytes) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  try {
    Source source = readSource(fileOf(bytes), {}, context);
    takeCensus(source);
    Reporter silent;
    mlir::OwningOpRef<mlir::ModuleOp> module = importSource(source, {}, silent);
    if (failed(mlir::verify(*module)) || failed(verifySymbols(&module->getBody()->front())))
      fail<InternalError>("the import has made invalid IR");
  } catch (const Error &) {
    return;
  }
}

} // namespace tenon::fuzz
