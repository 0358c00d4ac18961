#include "exporters/tosa/Target.h"

#include "exporters/tosa/graph/Code.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"

#include <set>

namespace tenon::tosa {
namespace {

/// More limits of level 8K.
constexpr int64_t deepestNesting = 6, mostBytes = INT32_MAX;

struct Target {
  bool isDraft = false;
  bool fitsLevel = true;
  std::set<StringRef> extensions;

  void allow(mlir::Type type) {
    auto tensor = dyn_cast<mlir::RankedTensorType>(type);
    if (!tensor)
      return;
    mlir::Type element = tensor.getElementType();
    if (element.isInteger(64) || element.isBF16())
      extensions.insert(element.isBF16() ? "bf16" : "int64");
    isDraft |= element.isInteger(64) || !tensor.hasStaticShape();
    int64_t bytes = llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
    fitsLevel &= tensor.getRank() <= largestLevelRank &&
                 (!tensor.hasStaticShape() || tensor.getNumElements() <= mostBytes / bytes);
  }
};

} // namespace

void attachTarget(mlir::ModuleOp module) {
  Target target;
  module.walk([&](mlir::Operation *op) {
    if (auto function = dyn_cast<mlir::func::FuncOp>(op))
      for (mlir::Type type : function.getArgumentTypes())
        target.allow(type);
    for (mlir::Type type : op->getResultTypes())
      target.allow(type);
    // MLIR 22 holds the length of a shape to the limit on ranks.
    if (op->getName().getStringRef() == "tosa.const_shape")
      target.fitsLevel &=
          op->getAttrOfType<mlir::DenseElementsAttr>("values").size() <= largestLevelRank;
    if (op->isRegistered() || op->getNumRegions() == 0)
      return;
    target.extensions.insert("controlflow");
    int64_t depth = 0;
    for (mlir::Operation *outer = op; !outer->isRegistered(); outer = outer->getParentOp())
      ++depth;
    target.fitsLevel &= depth <= deepestNesting &&
                        std::max(op->getNumOperands(), op->getNumResults()) <= longestList;
  });
  // MLIR cannot read an empty list of extensions. Its default target has none.
  if (target.extensions.empty() && !target.isDraft && target.fitsLevel)
    return;
  if (target.extensions.empty())
    target.extensions.insert("dynamic");
  std::string text =
      format(R"(target_env<specification_version = "{0}", level = {1}, )"
             R"(profiles = [pro_int, pro_fp], extensions = [{2}]>)",
             target.isDraft ? "1.1.draft" : "1.0", target.fitsLevel ? R"("8k")" : "none",
             llvm::join(target.extensions, ", "));
  mlir::Builder builder(module);
  module->setAttr("tosa.target_env", mlir::OpaqueAttr::get(builder.getStringAttr("tosa"), text,
                                                           builder.getNoneType()));
}

} // namespace tenon::tosa
