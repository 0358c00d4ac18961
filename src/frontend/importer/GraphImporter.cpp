#include "frontend/importer/GraphImporter.h"

#include "core/builder/Builder.h"
#include "core/builder/Carry.h"
#include "core/ir/Blame.h"
#include "formats/ElementType.h"
#include "formats/Values.h"
#include "formats/torch/Dialect.h"
#include "frontend/importer/Parameters.h"
#include "frontend/importer/SourceNode.h"
#include "frontend/onnx/CFunction.h"
#include "support/Limits.h"

#include "mlir/IR/Iterators.h"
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

/// Fewer nodes than this are less than one layer of a transformer.
constexpr int64_t mostNodesNearEnd = 16;

/// No rule and no branch may recover from this, so it is no `Error`.
struct OutOfSteps : std::exception {
  explicit OutOfSteps(ArrayRef<mlir::Operation *> forks) : forks(forks) {}

  SmallVector<mlir::Operation *> forks;
};

const onnx::Rule *ruleOf(mlir::Operation *op) { return onnx::Rules::all().find(kindOf(op)); }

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
                             ArrayRef<mlir::Value> outputs, const ImportOptions &options,
                             Reporter &reporter, Inferences *inferences)
    : source(source), function(function), outputs(outputs), reporter(reporter),
      inferences(inferences) {
  markNeeded();
  markSizes();
  measureDistances();
  if (options.hasParameters)
    parameters = parametersOf(function);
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

DenseSet<mlir::Value>
GraphImporter::sourcesOf(function_ref<Axes(mlir::Operation *)> positionsOf) const {
  SmallVector<mlir::Value> pending;
  for (mlir::Operation *op : needed)
    for (int64_t position : positionsOf(op))
      if (position < op->getNumOperands())
        pending.push_back(op->getOperand(position));
  DenseSet<mlir::Value> found;
  while (!pending.empty()) {
    mlir::Value value = pending.pop_back_val();
    mlir::Operation *op = value.getDefiningOp();
    if (!found.insert(value).second || !op || !isOnnxNode(op))
      continue;
    if (const onnx::Rule *rule = ruleOf(op); rule && !rule->readsOnlyShapes)
      llvm::append_range(pending, op->getOperands());
  }
  return found;
}

void GraphImporter::markSizes() {
  sizes =
      sourcesOf([](mlir::Operation *op) { return ruleOf(op) ? ruleOf(op)->sizeInputs : Axes(); });
  conditions = sourcesOf([](mlir::Operation *op) { return kindOf(op) == "If" ? Axes{0} : Axes(); });
}

void GraphImporter::measureDistances() {
  function.walk<mlir::WalkOrder::PreOrder, mlir::ReverseIterator>([&](mlir::Operation *op) {
    if (!needs(op))
      return;
    int64_t distance = distances.lookup(op->getParentOp());
    for (mlir::Operation *user : op->getUsers())
      distance = std::max(distance, distances.lookup(user));
    distances[op] = distance + 1;
  });
}

Values GraphImporter::importFunction(ArrayRef<Value> arguments, Tensor givenDraws) {
  draws = givenDraws;
  if (int64_t opset = opsetOf(function, function); opset > onnx::newestOpset)
    warnOnce(tenon::format("the model has opset {0}; its ops get their meaning in opset {1}, the "
                           "newest that Tenon knows",
                           opset, onnx::newestOpset));
  try {
    return importBlock(function.front(), arguments, outputs);
  } catch (const OutOfSteps &stop) {
    if (stop.forks.empty())
      fail("the model's branches and loops are nested too deeply to compile");
    fail("{0}: only a run decides the rank of its result, and with the nodes like it, such as {1}, "
         "there are too many cases to compile; give them constant axes, or fix the dims with "
         "--shape or --assume",
         describe(stop.forks.front()->getLoc()), describe(stop.forks.back()->getLoc()));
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

Values GraphImporter::importNodes(Nodes given, ArrayRef<mlir::Value> kept) {
  SmallVector<mlir::Operation *> order(given);
  for (llvm::MutableArrayRef<mlir::Operation *> nodes = order; !nodes.empty();) {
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
    throw OutOfSteps(openForks);
  if (steps % stepsBetweenReports == 0)
    reporter.progress("import", std::min(steps, total), total);

  Builder::current().setLocation(op->getLoc());
  blame(op->getLoc());
  try {
    // The end of a branch, in a path.
    if (!isOnnxNode(op))
      return define(op->getParentOp(), lookUp(op->getOperands()));
    llvm::SaveAndRestore scope(isComputingSizes,
                               llvm::any_of(op->getResults(), [&](mlir::Value result) {
                                 return sizes.contains(result) || conditions.contains(result);
                               }));
    define(op, isKept(source, op) ? importKept(op) : applyRule(op, lookUp(op->getOperands())));
  } catch (const NodeError &) {
    throw;
  } catch (const Error &error) {
    fail<NodeError>("{0}: {1}", introduce(op), error.what());
  }
}

Values GraphImporter::applyRule(mlir::Operation *op, ArrayRef<Value> inputs) {
  if (isDefinedByRegion(op)) {
    check(op->getNumRegions() == 1, "it must have one region");
    return importRegion(op->getRegion(0), {});
  }
  onnx::Node node;
  node.opset = opsetOf(function, op);
  node.number = steps;
  node.draws = draws;
  node.isNearEnd = distances.lookup(op) <= mostNodesNearEnd;
  node.inputs = inputs;
  node.attributes = attributesOf(op, source.weights);
  for (mlir::Type type : op->getResultTypes())
    node.outputIsNamed.push_back(!isa<torch::NoneType>(type));
  if (op->getNumResults() > 0)
    if (const Sizes *declared = declaredSizesOf(op->getResult(0)))
      node.declaredRank = std::ssize(*declared);
  for (mlir::Region &region : op->getRegions())
    node.subgraphs.push_back(
        [this, &region](ArrayRef<Value> arguments) { return importRegion(region, arguments); });
  if (auto name = parameters.find(op); name != parameters.end())
    return parameter(name->second, node.array("value"));
  auto custom = source.cFunctions.find(kindOf(op));
  Values results = custom == source.cFunctions.end()
                       ? ruleOf(op)->apply(node)
                       : onnx::ruleOfCFunction(custom->second).apply(node);
  node.refuseUnreadAttributes();
  return results;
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
    compareWithDeclaredType(op, result, results[position]);
    if (results[position].isPlainTensor())
      compareWithDeclaration(op, result, results[position].tensor);
  }
}

void GraphImporter::compareWithDeclaredType(mlir::Operation *op, mlir::Value declared,
                                            const Value &inferred) {
  std::optional<NamedDeclaration> written = declarationOf(declared);
  std::optional<DType> dtype = written ? dtypeNumbered(written->element) : std::nullopt;
  if (!dtype)
    return;
  bool isSequence = !isTensor(declared) && !isa<torch::OptionalType>(declared.getType());
  if (*dtype == (inferred.sequence ? inferred.sequence->dtype() : inferred.tensor.dtype()) &&
      (inferred.sequence ? !isTensor(declared) : !isSequence))
    return;
  std::string fault = tenon::format("gives {0}, and the file declares '{1}' as {2}{3}", inferred,
                                    nameOfResult(cast<mlir::OpResult>(declared)),
                                    isSequence ? "a sequence of " : "", *dtype);
  // The caller relies on the type of an output. That of an inner value is only a note.
  check(!llvm::is_contained(function.front().back().getOperands(), declared), "it {0}", fault);
  if (!std::exchange(hasStaleType, true))
    warnOnce(tenon::format("{0} {1}, which is ignored", describe(op->getLoc()), fault));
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
