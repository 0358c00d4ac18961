#pragma once

#include "driver/Options.h"

#include "llvm/Support/JSON.h"

namespace tenon::debug {

/// Holds one model, and answers what `tenon verify`, `reduce`, `inspect` and `--emit refined` ask
/// of it. Requests and answers are private to `python/tenon/debug`, and may change with it.
class Server {
public:
  Server(StringRef path, const CompileOptions &options, Reporter &reporter);

  llvm::json::Value answer(const llvm::json::Value &request);

private:
  llvm::json::Value listGraph() const;
  void writePart(const llvm::json::Value &request) const;
  llvm::json::Value storeWeights(const std::string &folder) const;
  llvm::json::Value inferTypes();
  llvm::json::Value listDeclarations();
  llvm::json::Value explain(const std::string &name);
  llvm::json::Value chooseExamples(const llvm::json::Value &request);
  llvm::json::Value interpretModel(const llvm::json::Value &request);

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  Source source;
  ImportOptions options;
  Reporter &reporter;
};

} // namespace tenon::debug
