#include "driver/Convention.h"

#include "core/ir/State.h"
#include "frontend/importer/AtenImporter.h"
#include "frontend/importer/Signature.h"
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

/// An ONNX model may give a port of floats the name that a complex one would have.
static bool hasComplexPorts(const Source &source, mlir::func::FuncOp core) {
  auto isComplex = [](mlir::DictionaryAttr port) {
    auto name = port.getAs<mlir::StringAttr>(nameAttribute);
    return name && name.getValue().ends_with(complexPart);
  };
  SmallVector<mlir::DictionaryAttr> ports;
  core.getAllArgAttrs(ports);
  core.getAllResultAttrs(ports);
  return llvm::any_of(ports, isComplex) && isAtenFunction(modelOf(source));
}

static llvm::json::Object parseNesting(StringRef text) {
  llvm::Expected<llvm::json::Value> nesting = llvm::json::parse(text.empty() ? "{}" : text);
  if (!nesting)
    fail("the module's attribute '{0}' is not valid JSON: {1}", nestingAttribute,
         toString(nesting.takeError()));
  llvm::json::Object *object = nesting->getAsObject();
  if (!object)
    fail("the module's attribute '{0}' is not a JSON object", nestingAttribute);
  return std::move(*object);
}

void noteConvention(const Source &source, const Census &census, bool carriesState,
                    mlir::ModuleOp core) {
  mlir::Builder builder(core);
  std::string nesting = carriesState ? "" : textOf(*source.module, nestingAttribute);
  llvm::json::Object parsed = parseNesting(nesting);
  if (hasComplexPorts(source, *core.getOps<mlir::func::FuncOp>().begin())) {
    parsed["complex"] = true;
    nesting = tenon::format("{0}", llvm::json::Value(std::move(parsed)));
  }
  if (!nesting.empty())
    core->setAttr(nestingAttribute, builder.getStringAttr(nesting));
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
