#include "exporters/stablehlo/Export.h"

#include "exporters/Module.h"
#include "exporters/ModuleFile.h"
#include "exporters/stablehlo/Lowering.h"
#include "exporters/stablehlo/Preparation.h"

#include "mlir/IR/DialectResourceBlobManager.h"

namespace tenon::stablehlo {

/// XLA does not read a `dense_resource`.
static void inlineResources(mlir::ModuleOp module) {
  module.walk([](mlir::Operation *op) {
    if (auto resource = op->getAttrOfType<mlir::DenseResourceElementsAttr>("value"))
      op->setAttr("value", mlir::DenseElementsAttr::getFromRawBuffer(resource.getType(),
                                                                     resource.getData()));
  });
}

mlir::OwningOpRef<mlir::ModuleOp> exportFunction(mlir::func::FuncOp core,
                                                 const ExportOptions &options, Reporter &reporter) {
  Types types(core.getContext(), options.demoted, reporter, Types::Integers::Unsigned);
  allowUnregisteredOps(*core.getContext());
  auto body = [&](mlir::Block &entry) {
    prepare(core, options.usesDynamicOps);
    Lowering(core, entry, types, options.usesDynamicOps).run();
  };
  auto constants = [&](mlir::Block &entry, ArrayRef<Array> arrays, ArrayRef<std::string> names) {
    Code code(entry, types);
    Values values;
    for (auto [array, name, type] : llvm::zip_equal(
             arrays, names, cast<mlir::func::FuncOp>(entry.getParentOp()).getResultTypes()))
      values.push_back(code.cast(code.constant(array, name), type));
    code.op("func.return", values, {});
  };
  auto module = exportModule(core, options, types, {body, constants});
  inlineResources(*module);
  return module;
}

} // namespace tenon::stablehlo
