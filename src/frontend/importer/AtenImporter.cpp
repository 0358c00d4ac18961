#include "frontend/importer/AtenImporter.h"

#include "core/builder/Builder.h"
#include "core/ir/Blame.h"
#include "formats/torch/Dialect.h"
#include "frontend/aten/Control.h"
#include "frontend/aten/Promotion.h"
#include "frontend/aten/Rules.h"
#include "frontend/importer/Keeping.h"
#include "frontend/importer/SourceNode.h"
#include "frontend/ops/Random.h"
#include "support/Limits.h"

#include "llvm/ADT/SetVector.h"

namespace tenon {
namespace {

/// Branches and loops are built several times, and some loops are unrolled. This bounds the work.
constexpr int64_t mostStepsForEachOp = 4096;
constexpr int64_t stepsBetweenReports = 1024;

/// No loop may recover from this, so it is no `Error`.
struct OutOfSteps : std::exception {};

/// An error whose message names its op already.
class OpError : public Error {
public:
  using Error::Error;
};

StringRef nameOf(mlir::Operation *op) { return op->getName().stripDialect(); }

bool isSymbolic(mlir::Operation *op) {
  return nameOf(op) == "symbolic_int" || nameOf(op) == "bind_symbolic_shape";
}

/// How many items the file says that the list has which `op` gives.
std::optional<int64_t> countOfItems(mlir::Operation *op) {
  if (op->getNumResults() != 1 || !isa<torch::ListType>(op->getResult(0).getType()))
    return op->getNumResults();
  for (mlir::Operation *user : op->getUsers())
    if (nameOf(user) == "prim.ListUnpack")
      return user->getNumResults();
  return std::nullopt;
}

std::optional<DType> declaredType(mlir::Value name) {
  std::optional<torch::Declaration> declared = torch::declarationOf(name.getType());
  return declared ? dtypeNumbered(declared->element) : std::nullopt;
}

/// The Python package declares no types of results, and names PyTorch's default dtype instead.
DType defaultFloatOf(const Source &source) {
  auto named = source.module.get()->getAttrOfType<mlir::TypeAttr>("tenon.default_type");
  auto declared = named ? torch::declarationOf(named.getValue()) : std::nullopt;
  std::optional<DType> dtype = declared ? dtypeNumbered(declared->element) : std::nullopt;
  return dtype && isFloat(*dtype) ? *dtype : DType::F32;
}

/// `result` in the dtype that the file declares. Only a tensor made since `start` can be converted.
aten::Value asDeclared(const aten::Value &result, mlir::Value name, int64_t start) {
  std::optional<DType> dtype = declaredType(name);
  if (result.kind() == aten::Value::Kind::Integer && dtype == DType::F64)
    return aten::Value::ofElement(convert(result.tensor(), DType::F64));
  if (!result.isTensor() || !dtype || *dtype == result.dtype())
    return result;
  const aten::Alias &x = result.alias();
  check(x.storage->birth > start && aten::canCast(x.dtype(), *dtype),
        "it gives {0}, and the file declares {1}", result, name.getType());
  return aten::Alias(convert(x.read(), *dtype),
                     x.layout ? x.layout->order(x.shape()) : std::nullopt);
}

Inferred inferredOf(const aten::Value &value) {
  if (value.isTensor())
    return {value.dtype(), value.alias().shape()};
  Inferred sizes;
  for (const aten::Value &item : value.isList() ? value.list().items : aten::Values(value))
    if (item.kind() == aten::Value::Kind::Integer)
      sizes.elements.push_back(simplify(item.dim()));
  return sizes;
}

/// The op, and its first few operands.
std::string introduce(mlir::Operation *op, ArrayRef<aten::Value> operands) {
  constexpr size_t mostShown = 6;
  std::string text = describe(op->getLoc());
  for (auto [position, operand] : llvm::enumerate(operands.take_front(mostShown)))
    text += tenon::format(position == 0 ? ", on {0}" : ", {0}", operand);
  return operands.size() > mostShown ? text + ", ..." : text;
}

} // namespace

bool isAtenFunction(mlir::func::FuncOp function) {
  auto isOnnx = [&](mlir::Operation *op) {
    return op == function || isOnnxNode(op) || isa<mlir::func::ReturnOp>(op) ||
           op->getName().getStringRef() == torch::terminatorOp ||
           op->getName().getStringRef() == torch::noneOp;
  };
  bool isAten = llvm::any_of(function.getArgumentTypes(),
                             llvm::IsaPred<torch::MutableTensorType, torch::SpelledType>);
  function.walk([&](mlir::Operation *op) { isAten = isAten || !isOnnx(op); });
  return isAten;
}

void walkReachable(mlir::func::FuncOp function, function_ref<void(mlir::Operation *)> visit) {
  llvm::SetVector<mlir::Operation *> roots;
  roots.insert(function);
  for (mlir::Operation &op : *function->getBlock())
    if (nameOf(&op) == "global_slot.module_initializer")
      roots.insert(&op);
  for (size_t next = 0; next < roots.size(); ++next) {
    mlir::Operation *root = roots[next];
    root->walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation *op) {
      // How a shape would be calculated is of no interest.
      if (nameOf(op->getParentOp()).ends_with(".calculate") &&
          op->getParentRegion()->getRegionNumber() > 0)
        return mlir::WalkResult::skip();
      if (auto call = dyn_cast<mlir::func::CallOp>(op))
        if (mlir::Operation *callee = calleeOf(call))
          roots.insert(callee);
      if (op != root)
        visit(op);
      return mlir::WalkResult::advance();
    });
  }
}

bool isAtenScaffolding(mlir::Operation *op) {
  StringRef name = nameOf(op);
  return op == &op->getBlock()->back() || isSymbolic(op) || name.starts_with("constant.") ||
         name.ends_with("tensor.literal") || name == "prim.ListConstruct";
}

bool isSupportedInAten(mlir::Operation *op) {
  return AtenImporter::handlerOf(op) || aten::Rules::all().find(nameOf(op));
}

AtenImporter::AtenImporter(const Source &source, mlir::func::FuncOp function,
                           const ImportOptions &options, Reporter &reporter, Inferences *inferences)
    : source(source), function(function), hasParameters(options.hasParameters), reporter(reporter),
      inferences(inferences) {
  bool needsLayouts = false;
  walkReachable(function, [&](mlir::Operation *op) {
    ++opCount;
    if (std::optional<aten::Rule> rule = aten::Rules::all().find(nameOf(op)))
      needsLayouts = needsLayouts || rule->needsLayouts;
  });
  memory.emplace(needsLayouts);
}

void AtenImporter::initializeSlots() {
  slots[drawsName] = constant(firstDraws());
  for (mlir::Operation &op : *function->getBlock()) {
    if (nameOf(&op) != "global_slot.module_initializer" || op.getNumRegions() != 1)
      continue;
    aten::Values initial = importRegion(&op, 0, {});
    auto names = op.getRegion(0).front().back().getAttrOfType<mlir::ArrayAttr>("slotSymNames");
    check(names && names.size() == initial.size() &&
              llvm::all_of(names, llvm::IsaPred<mlir::FlatSymbolRefAttr>),
          "{0}: it must end by giving each slot a value", describe(op.getLoc()));
    for (auto [name, value] : llvm::zip(names, initial))
      slots[cast<mlir::FlatSymbolRefAttr>(name).getValue()] = value;
  }
}

aten::Values AtenImporter::importFunction(ArrayRef<aten::Value> arguments) {
  for (auto [argument, value] : llvm::zip(function.getArguments(), arguments))
    values[argument] = value;
  requireInputShapes();
  try {
    return importBlock(function.front(), arguments);
  } catch (const OutOfSteps &) {
    fail("the model's calls, branches and loops are nested too deeply to compile");
  }
}

aten::Values AtenImporter::importBlock(mlir::Block &block, ArrayRef<aten::Value> arguments) {
  check(arguments.size() == block.getNumArguments(), "its body takes {0} values, not {1}",
        block.getNumArguments(), arguments.size());
  // What an earlier pass over the block has made is gone.
  for (mlir::Operation &op : block)
    if (!isSymbolic(&op))
      for (mlir::Value result : op.getResults())
        values.erase(result);
  for (auto [argument, value] : llvm::zip(block.getArguments(), arguments))
    define(argument, value);
  for (mlir::Operation &op : llvm::drop_end(block))
    importOp(&op);
  return lookUp(block.back().getOperands());
}

void AtenImporter::importOp(mlir::Operation *op) {
  if (++steps > std::min(opCount * mostStepsForEachOp, 4 * mostNodes))
    throw OutOfSteps();
  if (steps % stepsBetweenReports == 0)
    reporter.progress("import", std::min(steps, opCount), opCount);
  Builder::current().setLocation(op->getLoc());
  blame(op->getLoc());
  aten::Values operands;
  try {
    if (isSymbolic(op))
      return bindShape(op);
    operands = lookUp(op->getOperands());
    int64_t start = memory->tick();
    define(op, isKept(source, op) ? importKept(op, operands) : evaluate(op, operands), start);
  } catch (const OpError &) {
    throw;
  } catch (const aten::Raised &) {
    throw;
  } catch (const Error &error) {
    fail<OpError>("{0}: {1}", introduce(op, operands), error.what());
  }
}

aten::Values AtenImporter::evaluate(mlir::Operation *op, aten::Values &operands) {
  Handler handler = handlerOf(op);
  return handler ? (this->*handler)(op, operands) : applyRule(op, operands);
}

aten::Values AtenImporter::applyRule(mlir::Operation *op, aten::Values &operands) {
  std::optional<aten::Rule> rule = aten::Rules::all().find(nameOf(op));
  if (!rule)
    fail("it is not supported");
  aten::Call call{operands};
  call.declaredCount = countOfItems(op);
  call.draws = slots[drawsName];
  memory->defaultFloat = defaultFloatOf(source);
  if (op->getNumResults() > 0) {
    if (auto declared = torch::declarationOf(op->getResult(0).getType());
        declared && declared->sizes)
      call.declaredRank = declared->sizes->size();
    // In torch-mlir's files, only the type of a result tells what the default dtype was.
    if (std::optional<DType> dtype = declaredType(op->getResult(0)); dtype && isFloat(*dtype))
      memory->defaultFloat = *dtype;
  }
  aten::Values results = aten::apply(*rule, call);
  if (results.size() > 1 && nameOf(op).starts_with("aten."))
    for (auto [name, result] : llvm::zip(op->getResults(), results))
      check(!result.isNone() || name.use_empty() || !torch::declarationOf(name.getType()),
            "its result {0} is not supported", name.getResultNumber());
  return results;
}

aten::Values AtenImporter::lookUp(mlir::ValueRange sources) const {
  aten::Values found;
  for (mlir::Value value : sources) {
    auto entry = values.find(value);
    check(entry != values.end(), "a value is used before it is defined");
    found.push_back(entry->second);
  }
  return found;
}

void AtenImporter::define(mlir::Value name, const aten::Value &value) {
  if (value.isTensor())
    checkRank(value.alias().shape().size());
  values[name] = value;
  if (inferences && name.getParentBlock() == &function.front())
    (*inferences)[name] = inferredOf(value);
}

void AtenImporter::define(mlir::Operation *op, aten::Values results, int64_t start) {
  // A file may write the items of a list as results of their own.
  if (results.size() == 1 && results[0].isList() && op->getNumResults() > 0 &&
      torch::declarationOf(op->getResult(0).getType()))
    results = aten::Values(results[0].list().items);
  check(op->getNumResults() == 0 || op->getNumResults() == results.size(),
        "it has {0} results, and the file names {1}", results.size(), op->getNumResults());
  for (auto [name, result] : llvm::zip(op->getResults(), results)) {
    if (!name.use_empty())
      result = asDeclared(result, name, start);
    define(name, result);
    if (result.isTensor() && !name.use_empty())
      compareWithDeclaration(op, name.getType(), result.alias());
  }
}

void AtenImporter::compareWithDeclaration(mlir::Operation *op, mlir::Type type,
                                          const aten::Alias &inferred) {
  std::optional<torch::Declaration> declared = torch::declarationOf(type);
  // One stale type makes all after it stale, and a shape in a branch may hold for another path.
  if (hasContradiction || !declared || Builder::current().isNested())
    return;
  auto fits = [](int64_t size, Dim dim) {
    return size < 0 || dim.constant().value_or(size) == size;
  };
  hasContradiction = declared->sizes && !llvm::equal(*declared->sizes, inferred.shape(), fits);
  if (hasContradiction)
    reporter.warn(tenon::format("{0} gives {1}{2}; the type {3} that the file declares is ignored",
                                describe(op->getLoc()), inferred.dtype(),
                                bracketed(inferred.shape()), type));
}

} // namespace tenon
