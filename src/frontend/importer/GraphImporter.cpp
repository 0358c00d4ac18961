#include "frontend/importer/GraphImporter.h"

#include "core/builder/Builder.h"
#include "core/ir/Blame.h"
#include "formats/torch/Dialect.h"
#include "frontend/importer/SourceNode.h"
#include "frontend/onnx/Rules.h"
#include "support/Limits.h"

#include "llvm/Support/SaveAndRestore.h"

namespace tenon {
namespace {

/// Nested branches and loops multiply the work of an import. These bound it, far above the
/// handful of imports for each node that real models take.
constexpr int64_t mostStepsForEachNode = 256;
constexpr int64_t spareSteps = 1 << 16;

constexpr int64_t stepsBetweenReports = 256;

/// A longer tensor than a list of pads for rank 8 is taken for data.
constexpr int64_t mostSizes = 16;

/// No rule and no branch may recover from this, so it is no `Error`.
struct OutOfSteps : std::exception {};

const Sizes *declaredSizesOf(mlir::Value value) {
  auto type = dyn_cast<torch::ValueTensorType>(value.getType());
  return type && type.getDeclaration().sizes ? &*type.getDeclaration().sizes : nullptr;
}

Inferred inferredOf(Tensor tensor) {
  bool isShort = tensor.count().constant().value_or(INT64_MAX) <= mostSizes;
  return {tensor.dtype(), tensor.shape(), isShort ? tensor.carried().value_or(Dims()) : Dims(),
          tensor.constant()};
}

} // namespace

GraphImporter::GraphImporter(const Source &source, mlir::func::FuncOp function,
                             ArrayRef<mlir::Value> outputs, Reporter &reporter,
                             Inferences *inferences)
    : source(source), function(function), outputs(outputs), reporter(reporter),
      inferences(inferences) {
  markNeeded();
  markSizes();
}

void GraphImporter::markNeeded() {
  SmallVector<mlir::Value> pending = outputs;
  while (!pending.empty()) {
    mlir::Operation *op = pending.pop_back_val().getDefiningOp();
    if (!op || !isOnnxNode(op) || !needed.insert(op).second)
      continue;
    llvm::append_range(pending, op->getOperands());
    for (mlir::Region &region : op->getRegions())
      llvm::append_range(pending, region.front().back().getOperands());
  }
}

void GraphImporter::markSizes() {
  auto ruleOf = [](mlir::Operation *op) { return onnx::Rules::all().find(kindOf(op)); };
  SmallVector<mlir::Value> pending;
  for (mlir::Operation *op : needed)
    if (const onnx::Rule *rule = ruleOf(op))
      for (int64_t position : rule->sizeInputs)
        if (position < op->getNumOperands())
          pending.push_back(op->getOperand(position));
  while (!pending.empty()) {
    mlir::Value value = pending.pop_back_val();
    mlir::Operation *op = value.getDefiningOp();
    if (!sizes.insert(value).second || !op || !isOnnxNode(op))
      continue;
    if (const onnx::Rule *rule = ruleOf(op); rule && !rule->readsOnlyShapes)
      llvm::append_range(pending, op->getOperands());
  }
}

Values GraphImporter::importFunction(ArrayRef<Value> arguments) {
  if (int64_t opset = opsetOf(function, function); opset > onnx::newestOpset)
    warnOnce(tenon::format("the model has opset {0}; its ops get their meaning in opset {1}, the "
                           "newest that Tenon knows",
                           opset, onnx::newestOpset));
  try {
    return importBlock(function.front(), arguments, outputs);
  } catch (const OutOfSteps &) {
    fail("the model's branches and loops are nested too deeply to compile");
  }
}

Values GraphImporter::importBlock(mlir::Block &block, ArrayRef<Value> arguments,
                                  ArrayRef<mlir::Value> results) {
  check(arguments.size() == block.getNumArguments(), "its subgraph takes {0} inputs, not {1}",
        block.getNumArguments(), arguments.size());
  for (auto [argument, value] : llvm::zip(block.getArguments(), arguments))
    define(argument, value);
  SmallVector<mlir::Operation *> nodes;
  for (mlir::Operation &op : block)
    if (needs(&op))
      nodes.push_back(&op);
  return importNodes(nodes, results);
}

Values GraphImporter::importRegion(mlir::Region &region, ArrayRef<Value> arguments) {
  mlir::Block &block = region.front();
  llvm::SaveAndRestore scope(canRejoinLater, kindOf(region.getParentOp()) == "If");
  Values results = importBlock(block, arguments, llvm::to_vector(block.back().getOperands()));
  Builder::current().setLocation(region.getLoc());
  return results;
}

Values GraphImporter::importNodes(Nodes nodes, ArrayRef<mlir::Value> kept) {
  while (!nodes.empty()) {
    mlir::Operation *op = nodes.front();
    try {
      importNode(op);
      nodes = nodes.drop_front();
    } catch (const onnx::Undecided &question) {
      nodes = nodes.drop_front(importFork(nodes, kept, question));
    } catch (const NodeError &) {
      if (!isOnnxNode(op) || kindOf(op) != "If" || op->getNumRegions() != 2 ||
          op->getNumOperands() != 1)
        throw;
      nodes = nodes.drop_front(importFork(nodes, kept));
    }
  }
  return lookUp(kept);
}

void GraphImporter::importNode(mlir::Operation *op) {
  int64_t total = needed.size();
  if (++steps > total * mostStepsForEachNode + spareSteps)
    throw OutOfSteps();
  if (steps % stepsBetweenReports == 0)
    reporter.progress("import", std::min(steps, total), total);

  Builder::current().setLocation(op->getLoc());
  blame(op->getLoc());
  try {
    // The end of a branch, in a path.
    if (!isOnnxNode(op))
      return define(op->getParentOp(), lookUp(op->getOperands()));
    onnx::Node node;
    node.opset = opsetOf(function, op);
    node.description = describe(op->getLoc());
    node.inputs = lookUp(op->getOperands());
    node.attributes = attributesOf(op, source.weights);
    for (mlir::Type type : op->getResultTypes())
      node.outputIsNamed.push_back(!isa<torch::NoneType>(type));
    if (op->getNumResults() > 0)
      if (const Sizes *declared = declaredSizesOf(op->getResult(0)))
        node.declaredRank = std::ssize(*declared);
    for (mlir::Region &region : op->getRegions())
      node.subgraphs.push_back(
          [this, &region](ArrayRef<Value> arguments) { return importRegion(region, arguments); });
    define(op, onnx::Rules::all().find(kindOf(op))->apply(node));
  } catch (const NodeError &) {
    throw;
  } catch (const Error &error) {
    fail<NodeError>("{0}: {1}", introduce(op), error.what());
  }
}

void GraphImporter::define(mlir::Value name, const Value &value) {
  Tensor x = value.tensor;
  if (value.isPlainTensor())
    checkRank(x.rank());
  bool holdsSizes = sizes.contains(name) && value.isPlainTensor() && x.dtype() == DType::I64 &&
                    x.count().constant().value_or(INT64_MAX) <= mostSizes;
  values[name] = holdsSizes && !x.carried() ? reshape(fromDims(bindAll(x)), x.shape()) : value;
  if (inferences && value.isPlainTensor() && name.getParentBlock() == &function.front() &&
      !Builder::current().isNested())
    (*inferences)[name] = inferredOf(values[name].tensor);
}

void GraphImporter::define(mlir::Operation *op, ArrayRef<Value> results) {
  for (auto [position, result] : llvm::enumerate(op->getResults())) {
    if (isa<torch::NoneType>(result.getType()))
      continue;
    if (position >= results.size() || !results[position])
      fail("it names an output {0}, which this form of the op does not have", position);
    define(result, results[position]);
    if (results[position].isPlainTensor())
      compareWithDeclaration(op, result, results[position].tensor);
  }
}

void GraphImporter::compareWithDeclaration(mlir::Operation *op, mlir::Value declared,
                                           Tensor inferred) {
  const Sizes *written = declaredSizesOf(declared);
  // One stale shape makes all after it stale, and a shape in a branch may hold for another path.
  if (hasContradiction || !written || Builder::current().isNested())
    return;
  hasContradiction = !llvm::equal(*written, inferred.shape(), [](int64_t size, Dim dim) {
    return size < 0 || dim.constant().value_or(size) == size;
  });
  if (hasContradiction)
    warnOnce(tenon::format("{0} gives {1}; the shape {2} that the file declares is ignored",
                           describe(op->getLoc()), inferred,
                           bracketed(llvm::map_range(*written, [](int64_t size) {
                             return size < 0 ? "?" : std::to_string(size);
                           }))));
}

Values GraphImporter::lookUp(mlir::ValueRange sources) const {
  Values found;
  for (mlir::Value value : sources)
    found.push_back(values.lookup(value));
  return found;
}

std::string GraphImporter::introduce(mlir::Operation *op) const {
  constexpr size_t mostShown = 8;
  std::string text = describe(op->getLoc());
  for (auto [position, input] : llvm::enumerate(lookUp(op->getOperands()))) {
    if (position == mostShown)
      return text + ", ...";
    text += tenon::format(position == 0 ? ", on {0}" : ", {0}", input);
  }
  return text;
}

void GraphImporter::warnOnce(const std::string &message) {
  if (warnings.insert(message).second)
    reporter.warn(message);
}

} // namespace tenon
