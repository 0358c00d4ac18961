#include "debug/Server.h"

#include "core/ir/Ops.h"
#include "core/ir/State.h"
#include "debug/Cut.h"
#include "debug/Encoding.h"
#include "debug/Examples.h"
#include "debug/Graph.h"
#include "debug/Origins.h"
#include "debug/Refine.h"
#include "driver/Pipeline.h"
#include "driver/Summary.h"
#include "frontend/importer/AtenImporter.h"
#include "frontend/importer/SourceNode.h"
#include "interpreter/Interpreter.h"

namespace tenon::debug {
namespace {

using mlir::func::FuncOp;

FuncOp functionOf(mlir::ModuleOp core) { return *core.getOps<FuncOp>().begin(); }

Dim inputDimNamed(FuncOp function, StringRef name) {
  llvm::SetVector<Dim> known;
  for (mlir::Value input : function.getArguments())
    known.insert_range(llvm::make_filter_range(shapeOf(input), std::mem_fn(&Dim::isSymbol)));
  for (Dim dim : known)
    if (dim.name() == name || dim.str() == name)
      return dim;
  fail<UsageError>("--dim: the model has no dim '{0}'; its dynamic dims are {1}", name,
                   bracketed(known));
}

json::Array listNames(mlir::ValueRange values, const ValueNames &names) {
  return json::Array(
      llvm::map_range(values, [&](mlir::Value value) { return asJsonText(names.of(value)); }));
}

/// The `value` of a constant number, truth or string.
json::Value literalOf(mlir::Operation *node) {
  mlir::Attribute value = node->getAttr("value");
  if (auto truth = dyn_cast_or_null<mlir::BoolAttr>(value))
    return truth.getValue();
  if (auto integer = dyn_cast_or_null<mlir::IntegerAttr>(value))
    return integer.getValue().getSExtValue();
  // JSON has no infinities.
  if (auto real = dyn_cast_or_null<mlir::FloatAttr>(value))
    return tenon::format("{0}", llvm::format("%.17g", real.getValueAsDouble()));
  if (auto text = dyn_cast_or_null<mlir::StringAttr>(value))
    return asJsonText(text);
  return nullptr;
}

json::Value describeNode(mlir::Operation *node, const ValueNames &names) {
  bool isOnnx = isOnnxNode(node);
  return json::Object{
      {"op", asJsonText(isOnnx ? kindOf(node) : node->getName().stripDialect().str())},
      {"title", asJsonText(describe(node->getLoc()))},
      {"reads", listNames(readsOf(node), names)},
      {"results", listNames(node->getResults(), names)},
      {"literal", literalOf(node)},
      {"is_work", isOnnx ? kindOf(node) != "Constant" : !isAtenScaffolding(node)},
      {"has_effect", hasEffect(node)}};
}

json::Value describeOrigin(const Origin &origin, const ValueNames &names) {
  mlir::Operation *node = origin.maker.getDefiningOp();
  return json::Object{
      {"dim", asJsonText(origin.dim.str())},
      {"maker", asJsonText(node ? describe(node->getLoc())
                                : tenon::format("input '{0}'", names.of(origin.maker)))},
      {"axis", origin.axis},
      {"steps", origin.steps},
      {"parts", json::Array(llvm::map_range(origin.parts, [&](const Origin &part) {
         return describeOrigin(part, names);
       }))}};
}

} // namespace

Server::Server(StringRef path, const CompileOptions &options, Reporter &reporter)
    : source(readSource(path, options.reading, context)), options(options.importing),
      reporter(reporter) {}

json::Value Server::answer(const json::Value &request) {
  auto kind = fieldOf<std::string>(request, "request");
  reporter.progress(kind);
  if (kind == "list")
    return listGraph();
  if (kind == "optimizations")
    return json::Array(allOptimizations());
  if (kind == "weights")
    return storeWeights(fieldOf<std::string>(request, "folder"));
  if (kind == "infer")
    return inferTypes();
  if (kind == "declarations")
    return listDeclarations();
  if (kind == "explain")
    return explain(fieldOf<std::string>(request, "value"));
  if (kind == "examples")
    return chooseExamples(request);
  if (kind == "interpret")
    return interpretModel(request);
  if (kind == "write") {
    writePart(request);
  } else if (kind == "refine") {
    refine(source, options, reporter);
    writeSource(source, source.format, fieldOf<std::string>(request, "path"));
  } else {
    fail<InternalError>("there is no request '{0}'", kind);
  }
  return nullptr;
}

json::Value Server::listGraph() const {
  FuncOp function = modelOf(source);
  ValueNames names(function);
  SmallVector<mlir::Value> values(function.getArguments());
  json::Array nodes, outputs, mutableTensors;
  for (mlir::Operation *node : nodesOf(source)) {
    nodes.push_back(describeNode(node, names));
    llvm::append_range(values, node->getResults());
  }
  json::Object tensors;
  for (mlir::Value tensor : llvm::make_filter_range(values, isTensor)) {
    tensors[asJsonText(names.of(tensor))] = tenon::declarationOf(tensor);
    if (isa<torch::MutableTensorType>(tensor.getType()))
      mutableTensors.push_back(asJsonText(names.of(tensor)));
  }
  for (auto [position, value] : llvm::enumerate(function.front().back().getOperands()))
    outputs.push_back(
        json::Array{asJsonText(nameOfOutput(function, position)), asJsonText(names.of(value))});
  return json::Object{{"suffix", source.format == Format::Onnx ? ".onnx" : ".mlir"},
                      {"is_aten", isAtenFunction(function)},
                      {"inputs", listNames(function.getArguments(), names)},
                      {"outputs", std::move(outputs)},
                      {"nodes", std::move(nodes)},
                      {"tensors", std::move(tensors)},
                      {"mutable", std::move(mutableTensors)}};
}

void Server::writePart(const json::Value &request) const {
  Cut cut{fieldOf<std::vector<int64_t>>(request, "nodes"),
          fieldOf<std::vector<std::string>>(request, "inputs"),
          fieldOf<std::map<std::string, Array>>(request, "constants"),
          fieldOf<std::vector<std::string>>(request, "outputs"),
          {},
          fieldOf<std::map<std::string, NamedDeclaration>>(request, "types")};
  for (const auto &[from, to] : fieldOf<std::map<std::string, int64_t>>(request, "sizes"))
    cut.sizes[std::stoll(from)] = to;
  Format format = fieldOf<std::string>(request, "suffix") == ".onnx" ? Format::Onnx : Format::Torch;
  writeSource(cutOut(source, cut), format, fieldOf<std::string>(request, "path"));
}

json::Value Server::storeWeights(const std::string &folder) const {
  ValueNames names(modelOf(source));
  json::Object files;
  for (mlir::Operation *node : nodesOf(source))
    if (auto weight = node->getAttrOfType<torch::WeightAttr>("value")) {
      std::string file = tenon::format("{0}/weight{1}", folder, files.size());
      files[asJsonText(names.of(node->getResult(0)))] =
          storeArray(arrayOf(weight, source.weights), file);
    }
  return files;
}

/// What the import learns before a fault stops it is of use too.
json::Value Server::inferTypes() {
  Inferences inferences;
  try {
    importSource(source, options, reporter, &inferences);
  } catch (const UsageError &) {
    throw;
  } catch (const Error &) {
    // The compile of the model says what is wrong with it.
  }
  ValueNames names(modelOf(source));
  json::Object types;
  for (const auto &[value, inferred] : inferences)
    if (inferred.dtype)
      types[asJsonText(names.of(value))] = declarationOf(inferred);
  return types;
}

json::Value Server::listDeclarations() {
  Inferences inferences;
  Reporter silent;
  importSource(source, options, silent, &inferences);
  ValueNames names(modelOf(source));
  json::Array faults;
  for (mlir::Operation *node : nodesOf(source))
    for (mlir::Value tensor : llvm::make_filter_range(node->getResults(), isTensor)) {
      if (!inferences.lookup(tensor).dtype)
        continue;
      NamedDeclaration declared = *tenon::declarationOf(tensor);
      NamedDeclaration inferred = declarationOf(inferences[tensor]);
      if (Agreement agreement = compare(declared, inferred); agreement != Agreement::Fits)
        faults.push_back(json::Object{
            {"value", asJsonText(names.of(tensor))},
            {"node", asJsonText(describe(node->getLoc()))},
            {"declared", declared},
            {"inferred", inferred},
            {"fault", agreement == Agreement::Contradicts ? "contradicts" : "is_vaguer"}});
    }
  return faults;
}

/// Only what leads to the value is imported, so a model that fails later can be asked too.
json::Value Server::explain(const std::string &name) {
  FuncOp function = modelOf(source);
  ValueNames names(function);
  mlir::Value value = names.find(name);
  if (!value)
    value = names.find("%" + name);
  if (!value || value.getParentBlock() != &function.front())
    fail<UsageError>("--why: the model has no value '{0}' outside its subgraphs", name);

  Cut cut{.outputs = {names.of(value).str()}};
  for (mlir::Value input : function.getArguments())
    cut.inputs.push_back(names.of(input).str());
  for (auto [position, node] : llvm::enumerate(nodesOf(source)))
    if (value.getDefiningOp() && !value.getDefiningOp()->isBeforeInBlock(node))
      cut.nodes.push_back(static_cast<int64_t>(position));
  Source part = cutOut(source, cut);
  Inferences inferences;
  importSource(part, {options.shapes, options.assumptions}, reporter, &inferences);

  ValueNames partNames(modelOf(part));
  value = modelOf(part).front().back().getOperand(0);
  mlir::Operation *node = value.getDefiningOp();
  return json::Object{
      {"type", declarationOf(inferences.lookup(value))},
      {"node", node ? asJsonText(describe(node->getLoc())) : ""},
      {"dims", json::Array(llvm::map_range(traceDims(value, inferences), [&](const Origin &origin) {
         return describeOrigin(origin, partNames);
       }))}};
}

json::Value Server::chooseExamples(const json::Value &request) {
  mlir::OwningOpRef<mlir::ModuleOp> core = importSource(source, options, reporter);
  FuncOp function = functionOf(*core);
  std::vector<Port> ports = inputsOf(function);
  SymbolValues fixed;
  for (const auto &[name, size] : fieldOf<std::map<std::string, int64_t>>(request, "fixed"))
    fixed[inputDimNamed(function, name)] = size;

  json::Array examples;
  for (const auto &preferred : fieldOf<std::vector<std::vector<int64_t>>>(request, "preferred")) {
    std::optional<SymbolValues> sizes = chooseSizes(function, preferred, fixed);
    if (!sizes)
      continue;
    DenseMap<mlir::Value, int64_t> bounds = findIndexBounds(function, *sizes);
    json::Object inputs;
    for (auto [port, input] : llvm::zip(ports, function.getArguments())) {
      json::Array shape(llvm::map_range(shapeOf(input), [&](Dim dim) {
        return evaluate(dim, [&](Dim symbol) { return sizes->at(symbol); });
      }));
      inputs[asJsonText(port.name)] =
          json::Object{{"dtype", nameOf(port.dtype)},
                       {"shape", std::move(shape)},
                       {"bound", bounds.contains(input) ? json::Value(bounds[input]) : nullptr}};
    }
    examples.push_back(std::move(inputs));
  }
  return examples;
}

json::Value Server::interpretModel(const json::Value &request) {
  mlir::OwningOpRef<mlir::ModuleOp> core = importSource(source, options, reporter);
  FuncOp function = functionOf(*core);
  auto inputs = fieldOf<std::vector<Array>>(request, "inputs");
  size_t given = inputs.size();
  for (unsigned position : llvm::seq(function.getNumArguments()))
    if (auto initial = function.getArgAttrOfType<mlir::IntegerAttr>(position, initialAttribute)) {
      TensorType type = typeOf(function.getArgument(position));
      inputs.push_back(weightsOf(&context)[initial.getInt()].viewed(
          type.getDType(), type.getSizes().value_or(Sizes())));
    }

  auto folder = fieldOf<std::string>(request, "folder");
  json::Array outputs;
  json::Object written;
  std::vector<Port> ports = outputsOf(function);
  for (auto [position, array] : llvm::enumerate(interpret(function, inputs))) {
    json::Value stored = storeArray(array, tenon::format("{0}/output{1}", folder, position));
    if (std::optional<int64_t> target = ports[position].writes; !target)
      outputs.push_back(json::Array{asJsonText(ports[position].name), std::move(stored)});
    else if (std::cmp_less(*target, given))
      written[asJsonText(ports[position].name)] = std::move(stored);
  }
  return json::Object{{"outputs", std::move(outputs)}, {"written", std::move(written)}};
}

} // namespace tenon::debug
