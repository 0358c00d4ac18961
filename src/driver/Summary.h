#pragma once

#include "artifact/Artifact.h"
#include "cpu/target/Target.h"
#include "dim/Dim.h"
#include "frontend/Import.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/JSON.h"

namespace tenon {

std::vector<Port> inputsOf(mlir::func::FuncOp function);
std::vector<Port> outputsOf(mlir::func::FuncOp function);

/// What `tenon inspect` shows, gathered as compilation goes. No call depends on it.
class Summary {
public:
  Summary() = default;
  /// Continues a summary that `str` has written, as in a snapshot.
  explicit Summary(StringRef text);

  void addCensus(const Census &census);
  void addCore(mlir::func::FuncOp function);
  void addPorts(const EntryPoint &entry, ArrayRef<EntryPoint> all);
  /// The kernels are described as they are for `target`.
  void addProgram(mlir::func::FuncOp function, const cpu::Target &target, const Artifact &artifact,
                  Dim arenaBytes);
  /// As JSON.
  std::string str() const;

private:
  llvm::json::Object fields;
};

/// `text` as a JSON string, with any bytes that are no UTF-8 replaced.
std::string asJsonText(StringRef text);

} // namespace tenon
