#include "core/builder/Builder.h"

#include "core/ir/Blame.h"

namespace tenon {

static thread_local Builder *newest = nullptr;

/// Above this many atoms an expression costs more to carry than it is likely to prove.
static constexpr int64_t largestComplexity = 200;
/// Where hundreds of inputs each add their size to a sum or a broadcast, each op would pay for all.
static constexpr size_t mostSymbols = 48;
/// Where each layer adds a size of its own to a broadcast, every proof would ask about them all.
static constexpr int64_t mostBoundMembers = 4;

static bool anyAtomIn(Dim dim, function_ref<bool(Dim)> matches) {
  return llvm::any_of(dim.terms(), [&](const Term &term) {
    return llvm::any_of(term.factors, [&](Dim atom) {
      return matches(atom) ||
             llvm::any_of(atom.operands(), [&](Dim inner) { return anyAtomIn(inner, matches); });
    });
  });
}

static bool isDynamicQuotient(Dim atom) {
  return atom.kind() == Dim::Kind::FloorDiv && !atom.operands()[1].constant();
}

/// Whether `atom` is of a kind that never simplifies, and grows with each layer of a model.
static bool keepsGrowing(Dim atom, const Facts &facts) {
  if (atom.kind() == Dim::Kind::Broadcast)
    return llvm::count_if(atom.operands(), [&](Dim member) {
             return member.isSymbol() && !facts.isInput(member);
           }) > mostBoundMembers;
  return isDynamicQuotient(atom) && llvm::any_of(atom.operands(), [](Dim operand) {
           return anyAtomIn(operand, isDynamicQuotient);
         });
}

SmallVector<mlir::Value> valuesOf(ArrayRef<Tensor> tensors) {
  return llvm::map_to_vector(tensors, valueOf);
}

Tensors tensorsOf(mlir::ValueRange values) {
  return llvm::map_to_vector<4>(tensorsIn(values), tensorOf);
}

static mlir::func::FuncOp startFunction(mlir::ModuleOp module, StringRef name,
                                        ArrayRef<Input> inputs) {
  mlir::MLIRContext *context = module.getContext();
  context->loadDialect<TenonDialect, mlir::func::FuncDialect>();
  auto builder = mlir::OpBuilder::atBlockEnd(module.getBody());
  SmallVector<mlir::Type> types;
  for (const Input &input : inputs)
    types.push_back(TensorType::get(context, input.shape, input.dtype));
  auto function = mlir::func::FuncOp::create(builder, module.getLoc(), name,
                                             builder.getFunctionType(types, {}));
  for (auto [position, input] : llvm::enumerate(inputs))
    function.setArgAttr(position, nameAttribute, builder.getStringAttr(input.name));
  function.addEntryBlock();
  return function;
}

Builder::Builder(mlir::ModuleOp module, StringRef name, ArrayRef<Input> inputs, Evaluator evaluator)
    : Builder(startFunction(module, name, inputs), evaluator) {
  isEditing = false;
}

Builder::Builder(mlir::func::FuncOp function, Evaluator evaluator)
    : function(function), builder(mlir::OpBuilder::atBlockEnd(&function.front())),
      location(builder.getUnknownLoc()), evaluator(evaluator), previous(newest) {
  for (mlir::Value argument : function.getArguments())
    for (Dim dim : shapeOf(argument))
      if (dim.isSymbol())
        known.declareInput(dim);
  function.getBody().walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation *op) {
    for (mlir::Region &region : op->getRegions())
      for (mlir::Value token : tokensIn(region.getArguments()))
        define(token);
    for (mlir::Value token : tokensIn(op->getResults()))
      define(token);
  });
  for (RequireOp requirement : function.getOps<RequireOp>())
    if (requirement.isOnInputs())
      known.assume(requirement.getCondition());
  newest = this;
}

Builder::~Builder() { newest = previous; }

Builder &Builder::current() {
  if (!newest)
    fail<InternalError>("a tensor is used outside any builder");
  return *newest;
}

Tensors Builder::inputs() { return tensorsOf(function.getArguments()); }

mlir::func::FuncOp Builder::finish(ArrayRef<Tensor> outputs, ArrayRef<std::string> names) {
  SmallVector<mlir::Value> values;
  for (Tensor output : outputs)
    values.push_back(valueOf(refine(output, output.shape())));
  mlir::func::ReturnOp::create(builder, location, values);
  function.setType(builder.getFunctionType(function.getArgumentTypes(), mlir::ValueRange(values)));
  for (auto [position, name] : llvm::enumerate(names))
    function.setResultAttr(position, nameAttribute, builder.getStringAttr(name));
  return function;
}

void Builder::moveBefore(mlir::Operation *op) {
  builder.setInsertionPoint(op);
  location = op->getLoc();
  blame(location);
}

void Builder::replace(mlir::Operation *op, Tensor value) {
  op->getResult(0).replaceAllUsesWith(valueOf(refine(value, shapeOf(op->getResult(0)))));
  op->erase();
}

TensorType Builder::type(ArrayRef<Dim> shape, DType dtype) const {
  return TensorType::get(context(), shape, dtype);
}

mlir::NamedAttribute Builder::attribute(StringRef name, ArrayRef<Dim> dims) const {
  return {name, DimsAttr::get(context(), dims)};
}

mlir::NamedAttribute Builder::attribute(StringRef name, ArrayRef<int64_t> numbers) {
  return {name, builder.getDenseI64ArrayAttr(numbers)};
}

mlir::NamedAttribute Builder::attribute(StringRef name, int64_t number) {
  return {name, builder.getI64IntegerAttr(number)};
}

mlir::NamedAttribute Builder::attribute(Function applied) {
  return {"function", builder.getStringAttr(infoOf(applied).name)};
}

mlir::Operation *Builder::insert(StringRef name, mlir::ValueRange operands, mlir::TypeRange results,
                                 ArrayRef<mlir::NamedAttribute> attributes, int regions) {
  mlir::OperationState state(location, name, operands, results, attributes);
  for (; regions > 0; --regions)
    state.addRegion()->emplaceBlock();
  mlir::Operation *op = builder.create(state);
  linkSymbols(op);
  return op;
}

void Builder::linkSymbols(mlir::Operation *op) {
  size_t tensors = tensorsIn(op->getOperands()).size();
  SmallVector<mlir::Value> definitions;
  for (Dim symbol : symbolsNeededBy(op)) {
    if (known.isInput(symbol))
      continue;
    if (!tokens.contains(symbol))
      fail<InternalError>("{0} mentions the undefined symbol {1}", op->getName(), symbol);
    definitions.push_back(tokens[symbol]);
  }
  if (op->getNumOperands() > tensors || !definitions.empty())
    op->setOperands(tensors, op->getNumOperands() - tensors, definitions);
}

Dim Builder::define(mlir::Value token) {
  Dim symbol = symbolOf(token);
  tokens[symbol] = token;
  if (std::optional<Dim> extent = extentOf(token))
    known.declareIndex(symbol, *extent);
  else if (token.getDefiningOp<BindOp>())
    known.declare(symbol);
  else
    known.declareSize(symbol);
  return symbol;
}

bool Builder::isVisible(Dim dim) const {
  return llvm::all_of(dim.symbols(), [&](Dim symbol) {
    mlir::Value token = tokens.lookup(symbol);
    return !token || token.getParentRegion()->isAncestor(builder.getBlock()->getParent());
  });
}

Dim Builder::settle(Dim dim) {
  dim = known.simplify(dim);
  // A pass only says again what the import has settled, and no one would lower the new ops.
  if (dim.constant() || dim.isSymbol() || !checksRequirements())
    return dim;
  // The digits of an index are quotients of quotients, and do cancel.
  mlir::Operation *parent = builder.getBlock()->getParentOp();
  bool isIndex = has<traits::ScalarBody>(parent) || isInScalarBody(parent);
  if (dim.complexity() <= largestComplexity && dim.symbols().size() <= mostSymbols &&
      (isIndex || !anyAtomIn(dim, [&](Dim atom) { return keepsGrowing(atom, known); })))
    return dim;
  mlir::Value value = insert(FromDimsOp::getOperationName(), {}, type({}, DType::I64),
                             attribute("values", ArrayRef(dim)))
                          ->getResult(0);
  Dim symbol = bindAnew(tensorOf(value));
  if (known.proves(ge(dim, 0)))
    known.assume(ge(symbol, 0));
  return symbol;
}

Dim Builder::bindAnew(Tensor scalar) {
  SymbolType token = SymbolType::get(context(), Dim::fresh("n"));
  return define(insert(BindOp::getOperationName(), valueOf(scalar), token)->getResult(0));
}

Tensor Builder::refine(Tensor x, ArrayRef<Dim> shape) {
  if (shapeOf(valueOf(x)) == shape)
    return x;
  if (auto earlier = valueOf(x).getDefiningOp<RefineOp>())
    return refine(tensorOf(earlier.getInput()), shape);
  return tensorOf(
      insert(RefineOp::getOperationName(), valueOf(x), type(shape, x.dtype()))->getResult(0));
}

Tensor Builder::simplifyType(Tensor x) { return refine(x, x.shape()); }

bool Builder::isNested() const { return builder.getBlock()->getParentOp() != function; }

bool Builder::checksRequirements() const {
  mlir::Operation *parent = builder.getBlock()->getParentOp();
  return !isEditing || has<traits::ScalarBody>(parent) || isInScalarBody(parent);
}

Builder::Scope::Scope(Builder &builder, mlir::Block *block)
    : builder(builder), place(builder.builder), outer(builder.known), location(builder.location) {
  builder.builder.setInsertionPointToEnd(block);
}

Builder::Scope::~Scope() {
  builder.known = std::move(outer);
  builder.location = location;
}

} // namespace tenon
