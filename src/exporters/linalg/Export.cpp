#include "exporters/linalg/Export.h"

#include "exporters/Module.h"
#include "exporters/linalg/Copies.h"
#include "exporters/linalg/Lowering.h"
#include "exporters/linalg/Upstream.h"

namespace tenon::linalg {

mlir::OwningOpRef<mlir::ModuleOp> exportFunction(mlir::func::FuncOp core,
                                                 const ExportOptions &options, Reporter &reporter) {
  Types types(core.getContext(), options.demoted, reporter);
  loadUpstreamDialects(*core.getContext());
  auto body = [&](mlir::Block &entry) { Lowering(core, entry, types).run(); };
  auto constants = [&](mlir::Block &entry, ArrayRef<Array> arrays, ArrayRef<std::string> names) {
    Code code(entry);
    DimValues dims(code, types);
    Facts facts;
    TensorCode tensors(code, types, dims, facts);
    Values values;
    for (auto [array, name, type] : llvm::zip_equal(
             arrays, names, cast<mlir::func::FuncOp>(entry.getParentOp()).getResultTypes()))
      values.push_back(tensors.cast(tensors.constant(array, name), type));
    code.op("func.return", values, {});
  };
  auto polish = [](mlir::Block &entry) {
    Code code(entry);
    copyUnknownSplits(code, entry);
  };
  return exportModule(core, options, types, {body, constants, polish});
}

} // namespace tenon::linalg
