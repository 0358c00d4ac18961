#include "exporters/tosa/Export.h"

#include "exporters/ByteProducts.h"
#include "exporters/Module.h"
#include "exporters/ModuleFile.h"
#include "exporters/tosa/Lowering.h"
#include "exporters/tosa/preparation/Assumptions.h"
#include "exporters/tosa/preparation/Doubles.h"
#include "exporters/tosa/preparation/Rescales.h"
#include "exporters/tosa/preparation/Resizes.h"
#include "exporters/whole/Rewriting.h"
#include "exporters/whole/WholeTensors.h"
#include "transforms/Passes.h"
#include "transforms/Quantized.h"

namespace tenon::tosa {
namespace {

using namespace exporters;

Tensor expandQuantization(mlir::Operation *op) {
  if (auto encode = dyn_cast<QuantizeOp>(op); encode && encode.getBlocks())
    return encode.expand();
  auto decode = dyn_cast<DequantizeOp>(op);
  return decode ? decode.expand() : Tensor();
}

void prepare(mlir::func::FuncOp function) {
  // These steps fold no constants, so that weights keep their 8 bits.
  foldPads(function);
  multiplyCodes(function, DType::I8);
  rewriteOps(function, nullptr, asRescale);
  rewriteOps(function, nullptr, asProductWithZeroPoints);
  rewriteOps(function, nullptr, expandQuantization);
  rewriteOps(function, nullptr, asResize);
  lowerToWholeTensors(function, [](const Pooling &) { return true; });
}

} // namespace

mlir::OwningOpRef<mlir::ModuleOp> exportFunction(mlir::func::FuncOp core,
                                                 const ExportOptions &options, Reporter &reporter) {
  allowUnregisteredOps(*core.getContext());
  std::vector<std::string> demoted = options.demoted;
  demoted.emplace_back("f64");
  Types types(core.getContext(), demoted, reporter);
  std::vector<std::string> conditions = assumeRequirements(core, reporter);
  if (!llvm::is_contained(options.demoted, "f64"))
    refuseDoubles(core);

  auto body = [&](mlir::Block &entry) {
    prepare(core);
    Lowering(core, entry, types, reporter).run();
  };
  auto constants = [&](mlir::Block &entry, ArrayRef<Array> arrays, ArrayRef<std::string> names) {
    Facts facts;
    Code code(entry, types, facts, reporter);
    Wires values;
    for (auto [array, name] : llvm::zip_equal(arrays, names))
      values.push_back(cast(code.constant(array, name), storageOf(array.dtype())));
    code.finish(values);
  };
  auto module = exportModule(core, options, types, {body, constants});
  if (!conditions.empty())
    (*module)->setAttr("tenon.assumes", mlir::Builder(core).getStrArrayAttr(
                                            llvm::to_vector_of<StringRef>(conditions)));
  return module;
}

} // namespace tenon::tosa
