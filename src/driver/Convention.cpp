#include "driver/Convention.h"

#include "core/ir/State.h"
#include "support/Error.h"

#include "llvm/Support/JSON.h"

namespace tenon {

// The PyTorch bridge writes the first two.
constexpr llvm::StringLiteral nestingAttribute = "tenon.call";
constexpr llvm::StringLiteral generationAttribute = "tenon.generation";
constexpr llvm::StringLiteral paddingAttribute = "tenon.pads_on_right";

static std::string textOf(mlir::Operation *module, StringRef attribute) {
  auto text = module->getAttrOfType<mlir::StringAttr>(attribute);
  return text ? text.str() : "";
}

void noteConvention(const Source &source, const Census &census, bool carriesState,
                    mlir::ModuleOp core) {
  mlir::Builder builder(core);
  if (std::string nesting = textOf(*source.module, nestingAttribute);
      !nesting.empty() && !carriesState) {
    if (llvm::Error fault = llvm::json::parse(nesting).takeError())
      fail("the module's attribute '{0}' is not valid JSON: {1}", nestingAttribute,
           toString(std::move(fault)));
    core->setAttr(nestingAttribute, builder.getStringAttr(nesting));
  }
  if (std::string generation = textOf(*source.module, generationAttribute); !generation.empty())
    core->setAttr(generationAttribute, builder.getStringAttr(generation));
  // This op takes each row's length in place of a mask.
  if (census.ops.contains("com.microsoft.GroupQueryAttention"))
    core->setAttr(paddingAttribute, builder.getUnitAttr());
}

Convention conventionOf(mlir::func::FuncOp function) {
  mlir::Operation *module = function->getParentOp();
  auto drawsForTorch = [&](unsigned position) {
    auto source = function.getArgAttrOfType<mlir::StringAttr>(position, randomAttribute);
    return source && source == "torch";
  };
  return {.nesting = textOf(module, nestingAttribute),
          .generation = textOf(module, generationAttribute),
          .padsOnRight = module->hasAttr(paddingAttribute),
          .followsTorchSeed = llvm::any_of(llvm::seq(function.getNumArguments()), drawsForTorch)};
}

} // namespace tenon
