#include "frontend/Import.h"

#include "core/builder/Builder.h"
#include "core/ir/Declared.h"
#include "core/ir/State.h"
#include "formats/KeptOps.h"
#include "formats/torch/Dialect.h"
#include "frontend/aten/Rules.h"
#include "frontend/importer/AtenFunction.h"
#include "frontend/importer/AtenImporter.h"
#include "frontend/importer/GraphImporter.h"
#include "frontend/importer/Keeping.h"
#include "frontend/importer/Signature.h"
#include "frontend/importer/SourceNode.h"
#include "frontend/onnx/CFunction.h"
#include "frontend/ops/Random.h"
#include "frontend/ops/Shapes.h"
#include "interpreter/Interpreter.h"

#include "llvm/ADT/StringExtras.h"

namespace tenon {
namespace {

Census countOps(const Source &source, function_ref<bool(mlir::Operation *)> counts) {
  Census census;
  std::map<std::string, std::string> firstNodes;
  walkReachable(modelOf(source), [&](mlir::Operation *op) {
    bool isOnnx = isOnnxNode(op);
    if ((!isOnnx && isAtenScaffolding(op)) || !counts(op))
      return;
    std::string kind = nameOfOp(op);
    if (census.ops[kind]++ == 0 && !isKept(source, op) &&
        !(isOnnx ? onnx::Rules::all().find(kind) || source.cFunctions.contains(kind)
                 : isSupportedInAten(op)))
      firstNodes[kind] = describe(op->getLoc());
  });
  for (const auto &[kind, node] : firstNodes)
    census.unsupported.push_back({kind, node, census.ops[kind]});
  return census;
}

void refuseUnsupported(const Census &census) {
  if (census.unsupported.empty())
    return;
  std::string list;
  for (const Census::Unsupported &entry : census.unsupported) {
    list += tenon::format("\n  {0}: {1}", entry.op, entry.node);
    if (entry.count > 1)
      list += tenon::format(" and {0} more", entry.count - 1);
  }
  fail("the model has {0} unsupported {1}:{2}\nan op can be defined by other ops or by a C "
       "function: see --custom-ops, --c-op and docs/custom-ops.md\nan export can leave it whole: "
       "see --keep-op",
       census.unsupported.size(), census.unsupported.size() == 1 ? "op" : "ops", list);
}

/// A list for a back end names ops that some models lack, so this is no error.
void warnOfUnusedNames(const Source &source, Reporter &reporter) {
  if (source.keptOps.empty())
    return;
  std::set<std::pair<std::string, bool>> ops, kept;
  walkReachable(modelOf(source), [&](mlir::Operation *op) {
    (isKept(source, op) ? kept : ops).emplace(nameOfOp(op), isOnnxNode(op));
  });
  for (StringRef name : source.keptOps) {
    if (llvm::any_of(kept, [&](const auto &op) { return isNameOf(name, op.first, op.second); }))
      continue;
    auto lettersOf = [](StringRef text) { return llvm::join(llvm::split(text.lower(), '_'), ""); };
    std::string last = lettersOf(name.substr(name.find_last_of(".:") + 1));
    SmallVector<StringRef> similar;
    for (const std::string &op : llvm::make_first_range(ops))
      if (!last.empty() && StringRef(lettersOf(op)).contains(last))
        similar.push_back(op);
    reporter.warn(tenon::format("--keep-op: the model has no op '{0}' that can be kept{1}{2}", name,
                                similar.empty() ? "" : "; it has ", llvm::join(similar, ", ")));
  }
}

struct Outputs {
  SmallVector<mlir::Value> values;
  std::vector<std::string> names;
};

Outputs chooseOutputs(mlir::func::FuncOp function, ArrayRef<std::string> wanted) {
  mlir::Block &body = function.front();
  Outputs declared{body.back().getOperands(), {}};
  for (unsigned position : llvm::seq(function.getNumResults()))
    declared.names.push_back(nameOfOutput(function, position));
  if (wanted.empty())
    return declared;

  ValueNames names(function);
  Outputs chosen{{}, wanted};
  for (const std::string &name : wanted) {
    chosen.values.push_back(names.find(name));
    if (!chosen.values.back() || chosen.values.back().getParentBlock() != &body)
      fail<UsageError>("--outputs: the model has no value '{0}'; its outputs are {1}", name,
                       bracketed(declared.names));
  }
  return chosen;
}

/// `draws`, the last argument, becomes state if the model uses it, and is dropped otherwise.
void finishWithDraws(Builder &builder, Tensor draws, Tensors outputs,
                     std::vector<std::string> names) {
  auto argument = cast<mlir::BlockArgument>(valueOf(draws));
  unsigned position = argument.getArgNumber();
  if (argument.use_empty()) {
    std::ignore = builder.finish(outputs, names).eraseArgument(position);
    return;
  }
  outputs.push_back(nextDraws(draws));
  names.push_back(drawsName.str());
  mlir::func::FuncOp core = builder.finish(outputs, names);
  mlir::OpBuilder &ops = builder.ops();
  core.setResultAttr(outputs.size() - 1, writesAttribute, ops.getI64IntegerAttr(position));
  core.setArgAttr(position, initialAttribute,
                  ops.getI64IntegerAttr(weightsOf(builder.context()).add(firstDraws())));
  core.setArgAttr(position, randomAttribute, ops.getStringAttr("onnx"));
}

void noteDeclaredShape(mlir::func::FuncOp core, size_t position, mlir::Value output) {
  std::optional<torch::Declaration> declared = torch::declarationOf(output.getType());
  if (declared && declared->sizes &&
      declared->sizes->size() ==
          cast<TensorType>(core.getResultTypes()[position]).getShape().size())
    core.setResultAttr(position, declaredAttribute,
                       mlir::DenseI64ArrayAttr::get(core.getContext(), *declared->sizes));
}

} // namespace

Census takeCensus(const Source &source) {
  // Constants are data, however a file writes them.
  return countOps(source,
                  [](mlir::Operation *op) { return !isOnnxNode(op) || kindOf(op) != "Constant"; });
}

std::vector<StringRef> supportedAtenOps() { return aten::Rules::all().ops(); }

mlir::OwningOpRef<mlir::ModuleOp> importSource(const Source &source, const ImportOptions &options,
                                               Reporter &reporter, Inferences *inferences) {
  mlir::func::FuncOp function = modelOf(source);
  mlir::MLIRContext *context = function.getContext();
  context->loadDialect<TenonDialect>();

  warnOfUnusedNames(source, reporter);
  if (isAtenFunction(function)) {
    refuseUnsupported(takeCensus(source));
    return importAtenFunction(source, function, options, reporter, inferences);
  }

  // A mistake in a signature is the option's, not a node's.
  for (const auto &[op, signature] : source.cFunctions)
    onnx::ruleOfCFunction(signature);
  Outputs outputs = chooseOutputs(function, options.outputs);
  GraphImporter importer(source, function, outputs.values, options, reporter, inferences);
  refuseUnsupported(countOps(source, [&](mlir::Operation *op) { return importer.needs(op); }));
  Signature signature(function, options);

  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(mlir::UnknownLoc::get(context));
  std::vector<Input> inputs = signature.inputs();
  inputs.push_back({drawsName.str(), DType::U32, dimsOf(firstDraws().shape())});
  Builder builder(*module, "main", inputs, evaluateOp);
  Tensor draws = builder.inputs().back();
  Values results = importer.importFunction(signature.enter(builder), draws);

  Tensors tensors;
  std::vector<std::string> names;
  SmallVector<std::pair<size_t, mlir::Value>> open;
  for (auto [name, result, value] : llvm::zip(outputs.names, results, outputs.values)) {
    addOutputPorts(name, result, tensors, names);
    if (signature.isFixedByFile() && result.isPlainTensor() && !result.tensor.count().constant())
      open.push_back({tensors.size() - 1, value});
  }
  finishWithDraws(builder, draws, tensors, names);
  for (auto [position, value] : open)
    noteDeclaredShape(cast<mlir::func::FuncOp>(module->front()), position, value);
  return module;
}

} // namespace tenon
