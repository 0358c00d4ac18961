#include "formats/onnx/Reader.h"

#include "formats/KeptOps.h"
#include "formats/torch/Dialect.h"
#include "support/Error.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"

#include <map>

namespace tenon::onnx {
namespace {

using Values = SmallVector<mlir::Value>;

void checkNodeCount(int64_t count) {
  check(count <= mostNodes, "the model has more than the limit of {0} nodes", mostNodes);
}

/// The names of one graph, or of one call of a function.
struct Scope {
  struct Argument {
    const AttributeProto *attribute;
    /// Where the attribute was written, which a subgraph's names refer to.
    const Scope *scope;
  };

  /// The enclosing graph. A function has none.
  const Scope *outer = nullptr;
  int64_t depth = 0;
  /// Such as `, in Block node 'first'`, inside a function.
  std::string call;
  /// Of the function that it is in.
  ArrayRef<Opset> opsets{};
  DenseMap<StringRef, Argument> arguments{};
  mutable DenseSet<StringRef> usedArguments{};
  DenseMap<StringRef, mlir::Value> values{};
  DenseMap<StringRef, const TypeProto *> types{};

  mlir::Value find(StringRef name) const {
    mlir::Value value = values.lookup(name);
    return value || !outer ? value : outer->find(name);
  }
  /// `attribute` itself, or what it refers to, which is nothing if the caller left that out.
  Argument resolve(const AttributeProto &attribute) const {
    if (attribute.reference.empty())
      return {&attribute, this};
    if (outer)
      return outer->resolve(attribute);
    usedArguments.insert(attribute.reference);
    return arguments.lookup(attribute.reference);
  }
};

class Reader {
public:
  Reader(const ModelProto &model, TensorLoader &loader, ArrayRef<std::string> keptOps,
         mlir::MLIRContext &context)
      : model(model), loader(loader), context(&context), builder(&context),
        source{.keptOps = keptOps} {
    for (const FunctionProto &function : model.functions)
      functions[{function.domain, function.name, function.overload}] = &function;
  }

  Source read() {
    source.module = mlir::ModuleOp::create(builder.getUnknownLoc());
    builder.setInsertionPointToEnd(source.module->getBody());
    auto main = mlir::func::FuncOp::create(builder, builder.getUnknownLoc(), "main",
                                           builder.getFunctionType({}, {}));
    mlir::Block &block = main.getBody().emplaceBlock();
    builder.setInsertionPointToEnd(&block);
    none = add(mlir::OperationState(builder.getUnknownLoc(), torch::noneOp, {},
                                    {torch::NoneType::get(context)}))
               ->getResult(0);

    Scope scope;
    auto inputs = addArguments(model.graph, block, scope);
    Values outputs = readGraph(model.graph, scope);
    check(!outputs.empty(), "the model has no outputs");
    auto end = mlir::func::ReturnOp::create(builder, builder.getUnknownLoc(), outputs);
    main.setType(builder.getFunctionType(block.getArgumentTypes(), end.getOperandTypes()));
    for (auto [position, input] : llvm::enumerate(inputs)) {
      main.setArgAttr(position, torch::valueNameAttribute, builder.getStringAttr(input->name));
      main.setArgAttr(position, torch::dimNamesAttribute,
                      builder.getStrArrayAttr(input->type.dimNames));
    }
    for (auto [position, output] : llvm::enumerate(model.graph.outputs))
      main.setResultAttr(position, torch::valueNameAttribute, builder.getStringAttr(output.name));
    addMetadata(main);
    return std::move(source);
  }

private:
  mlir::Operation *add(const mlir::OperationState &state) {
    checkNodeCount(++nodeCount);
    return builder.create(state);
  }

  mlir::Location locate(const std::string &text) {
    return mlir::NameLoc::get(builder.getStringAttr(text));
  }

  mlir::Attribute integer(int64_t value) {
    return builder.getIntegerAttr(builder.getIntegerType(64, /*isSigned=*/true), value);
  }

  void addMetadata(mlir::Operation *main) {
    mlir::NamedAttrList others;
    auto note = [&](ArrayRef<Opset> opsets) {
      for (const Opset &opset : opsets) {
        if (opset.domain.empty())
          main->setAttr(torch::opsetAttribute, integer(opset.version));
        else
          others.set(opset.domain, integer(opset.version));
      }
    };
    // A function may name domains that the model does not.
    for (const FunctionProto &function : model.functions)
      note(function.opsets);
    note(model.opsets);
    main->setAttr(torch::opsetsAttribute, others.getDictionary(context));
    main->setAttr(torch::metadataAttribute, builder.getStrArrayAttr(model.metadata));
    main->setAttr("torch.onnx_meta.ir_version", integer(model.irVersion));
    main->setAttr("torch.onnx_meta.producer_name", builder.getStringAttr(model.producerName));
    main->setAttr("torch.onnx_meta.producer_version", builder.getStringAttr(model.producerVersion));
  }

  mlir::Type typeOf(const TypeProto *declared) {
    if (!declared)
      return torch::ValueTensorType::get(context);
    mlir::Type type = torch::ValueTensorType::get(context, {declared->element, declared->sizes});
    for (TypeProto::Wrapper wrapper : llvm::reverse(declared->wrappers)) {
      if (wrapper == TypeProto::Wrapper::Sequence)
        type = torch::ListType::get(type);
      else if (wrapper == TypeProto::Wrapper::Optional)
        type = torch::OptionalType::get(type);
      else
        type = torch::AnyType::get(context);
    }
    return type;
  }

  torch::WeightAttr weightOf(const TensorProto &tensor, StringRef owner) {
    auto type = torch::ValueTensorType::get(context, {tensor.element, tensor.sizes});
    std::optional<DType> dtype = dtypeNumbered(tensor.element);
    try {
      Array array = dtype ? loader.load(tensor, *dtype) : loader.loadMessage(tensor);
      return torch::WeightAttr::get(source.weights.add(array), type);
    } catch (const Error &error) {
      fail("{0}: {1}", owner, error.what());
    }
  }

  /// Null for one without a kind or a value.
  mlir::Attribute convert(const AttributeProto &attribute, StringRef owner) {
    using Kind = AttributeProto::Kind;
    auto last = [](const auto &list) {
      return list.empty() ? std::decay_t<decltype(list.back())>() : list.back();
    };
    switch (attribute.kind) {
    case Kind::Float:
      return builder.getF32FloatAttr(last(attribute.floats));
    case Kind::Integer:
      return integer(last(attribute.integers));
    case Kind::String:
      return builder.getStringAttr(last(attribute.strings));
    case Kind::Floats:
      return builder.getF32ArrayAttr(attribute.floats);
    case Kind::Integers:
      return builder.getArrayAttr(
          llvm::map_to_vector(attribute.integers, [&](int64_t value) { return integer(value); }));
    case Kind::Strings:
      return builder.getStrArrayAttr(attribute.strings);
    case Kind::Tensor:
    case Kind::SparseTensor:
      return attribute.tensor ? weightOf(*attribute.tensor, owner) : mlir::Attribute();
    case Kind::Type:
      return mlir::TypeAttr::get(typeOf(attribute.type.get()));
    case Kind::Undefined:
      return {};
    default:
      // No supported op has another kind. The import refuses it, if the node is needed.
      return builder.getUnitAttr();
    }
  }

  /// The names inside a function are not the user's, and repeat from call to call.
  mlir::OperationState startOperator(StringRef op, const std::string &description,
                                     ArrayRef<StringRef> results, const Scope &scope) {
    mlir::OperationState state(locate(description), torch::operatorOp);
    state.addAttribute("name", builder.getStringAttr(torch::onnxOpPrefix + op));
    if (scope.call.empty())
      state.addAttribute(torch::resultNamesAttribute, builder.getStrArrayAttr(results));
    return state;
  }

  /// Gives a node its name, and its results what the file declares of them.
  void describeNode(mlir::OperationState &state, StringRef node, ArrayRef<StringRef> results,
                    const Scope &scope) {
    state.addAttribute(torch::nodeNameAttribute,
                       builder.getStringAttr(scope.call.empty() ? node : ""));
    SmallVector<mlir::Attribute> dimNames;
    for (StringRef name : results) {
      const TypeProto *declared = scope.types.lookup(name);
      state.addTypes(name.empty() ? torch::NoneType::get(context) : typeOf(declared));
      dimNames.push_back(
          builder.getStrArrayAttr(declared ? ArrayRef(declared->dimNames) : ArrayRef<StringRef>()));
    }
    state.addAttribute(torch::dimNamesAttribute, builder.getArrayAttr(dimNames));
  }

  /// Returns the inputs that the caller passes: older files list initialisers among them too.
  SmallVector<const ValueInfoProto *> addArguments(const GraphProto &graph, mlir::Block &block,
                                                   Scope &scope) {
    DenseSet<StringRef> initialized;
    for (const TensorProto &initializer : graph.initializers)
      initialized.insert(initializer.name);
    SmallVector<const ValueInfoProto *> inputs;
    for (const ValueInfoProto &input : graph.inputs) {
      if (initialized.contains(input.name))
        continue;
      mlir::Value argument =
          block.addArgument(typeOf(&input.type), locate(tenon::format("input '{0}'", input.name)));
      check(scope.values.try_emplace(input.name, argument).second, "two inputs are named '{0}'",
            input.name);
      inputs.push_back(&input);
    }
    return inputs;
  }

  /// Adds the nodes of `graph`, whose inputs are in `scope`, and returns its outputs.
  Values readGraph(const GraphProto &graph, Scope &scope) {
    check(scope.depth <= deepestNesting,
          "functions and subgraphs are nested more than {0} deep; does a function call itself?",
          deepestNesting);
    for (const auto *list : {&graph.values, &graph.outputs})
      for (const ValueInfoProto &value : *list)
        scope.types[value.name] = &value.type;
    for (const TensorProto &tensor : graph.initializers) {
      std::string description = tenon::format("initializer '{0}'", tensor.name);
      torch::WeightAttr weight = weightOf(tensor, description);
      mlir::OperationState state = startOperator("Constant", description, tensor.name, scope);
      state.addAttribute((torch::onnxAttributePrefix + "value").str(), weight);
      state.addTypes(weight.getTensorType());
      scope.values[tensor.name] = add(state)->getResult(0);
    }
    for (const NodeProto *node : sortNodes(graph))
      readNode(*node, scope);

    Values outputs;
    for (const ValueInfoProto &output : graph.outputs) {
      outputs.push_back(scope.find(output.name));
      check(outputs.back() != nullptr, "nothing defines the output '{0}'{1}", output.name,
            scope.call);
    }
    return outputs;
  }

  void readNode(const NodeProto &node, Scope &scope) {
    std::string description = describe(node) + scope.call;
    Values operands;
    for (StringRef name : node.inputs) {
      operands.push_back(name.empty() ? none : scope.find(name));
      if (!operands.back())
        fail("{0} takes '{1}', which nothing defines{2}", description, name, suggest(name, scope));
    }
    DenseSet<StringRef> attributes;
    for (const AttributeProto &attribute : node.attributes)
      check(attributes.insert(attribute.name).second, "{0} has the attribute '{1}' twice",
            description, attribute.name);
    auto function = functions.find({node.domain, node.op, node.overload});
    Values results;
    if (function == functions.end())
      results = addOperator(node, description, operands, scope)->getResults();
    else if (isAmong(source.keptOps,
                     node.domain.empty() ? node.op.str() : (node.domain + "." + node.op).str(),
                     /*isOnnx=*/true))
      results = readKeptCall(*function->second, node, description, operands, scope);
    else
      results = readCall(*function->second, node, description, operands, scope);
    check(node.outputs.size() <= results.size(), "{0} has {1} outputs, and its function has {2}",
          description, node.outputs.size(), results.size());
    for (auto [name, result] : llvm::zip(node.outputs, results))
      if (!name.empty() && !scope.values.try_emplace(name, result).second)
        fail("{0} gives '{1}', which is an input or an initializer too", description, name);
  }

  static std::string suggest(StringRef name, const Scope &scope) {
    constexpr unsigned mostEdits = 2;
    std::pair<unsigned, StringRef> best(mostEdits + 1, "");
    for (StringRef known : scope.values.keys())
      best = std::min(best, {name.edit_distance(known, true, mostEdits), known});
    return best.second.empty() ? "" : tenon::format("; the nearest name is '{0}'", best.second);
  }

  /// With `isDefined`, it gets an empty region for its definition.
  mlir::Operation *addOperator(const NodeProto &node, const std::string &description,
                               const Values &operands, const Scope &scope, bool isDefined = false) {
    mlir::OperationState state = startOperator(node.op, description, node.outputs, scope);
    state.addOperands(operands);
    describeNode(state, node.name, node.outputs, scope);
    if (!node.domain.empty())
      state.addAttribute(torch::domainAttribute, builder.getStringAttr(node.domain));
    std::map<StringRef, Scope::Argument> subgraphs;
    // The model's opsets are the usual ones, and a function may have others.
    for (const Opset &opset : scope.opsets)
      if (opset.domain == node.domain && !llvm::is_contained(model.opsets, opset))
        state.attributes.set(torch::opsetAttribute, integer(opset.version));
    for (const AttributeProto &written : node.attributes) {
      Scope::Argument given = scope.resolve(written);
      if (!given.attribute)
        continue;
      if (given.attribute->graph)
        subgraphs[written.name] = given;
      else if (mlir::Attribute value = convert(*given.attribute, description))
        state.attributes.set((torch::onnxAttributePrefix + written.name).str(), value);
    }
    while (state.regions.size() < subgraphs.size())
      state.addRegion();
    if (!subgraphs.empty())
      state.addAttribute(torch::subgraphNamesAttribute, builder.getStrArrayAttr(llvm::to_vector(
                                                            llvm::make_first_range(subgraphs))));
    if (isDefined) {
      state.addAttribute(torch::definitionAttribute, builder.getBoolAttr(true));
      state.addRegion();
    }

    mlir::Operation *op = add(state);
    for (auto [region, given] : llvm::zip(op->getRegions(), llvm::make_second_range(subgraphs))) {
      mlir::OpBuilder::InsertionGuard place(builder);
      mlir::Block *block = builder.createBlock(&region);
      Scope inner{.outer = given.scope,
                  .depth = scope.depth + 1,
                  .call = scope.call,
                  .opsets = given.scope->opsets};
      addArguments(*given.attribute->graph, *block, inner);
      Values outputs = readGraph(*given.attribute->graph, inner);
      add(mlir::OperationState(op->getLoc(), torch::terminatorOp, outputs, {}));
    }
    return op;
  }

  Values readCall(const FunctionProto &function, const NodeProto &node,
                  const std::string &description, const Values &operands, const Scope &scope) {
    check(operands.size() <= function.body.inputs.size(),
          "{0} has {1} inputs, and its function takes {2}", description, operands.size(),
          function.body.inputs.size());
    checkNodeCount(++nodeCount);
    Scope inner{.depth = scope.depth + 1, .call = ", in " + description, .opsets = function.opsets};
    for (const AttributeProto &attribute : function.defaults)
      inner.arguments[attribute.name] = {&attribute, &inner};
    for (const AttributeProto &written : node.attributes)
      if (Scope::Argument given = scope.resolve(written); given.attribute)
        inner.arguments[written.name] = given;
    for (auto [position, input] : llvm::enumerate(function.body.inputs))
      inner.values[input.name] = position < operands.size() ? operands[position] : none;

    // The caller's names for the results are the ones that a user knows.
    Values results;
    for (auto [name, value] : llvm::zip(node.outputs, readGraph(function.body, inner))) {
      mlir::OperationState state = startOperator("Identity", description, name, scope);
      state.addOperands(value);
      describeNode(state, "", name, scope);
      results.push_back(add(state)->getResult(0));
    }
    for (const AttributeProto &given : node.attributes)
      check(inner.usedArguments.contains(given.name) || given.name.starts_with("__") ||
                llvm::is_contained(function.attributes, given.name) ||
                llvm::is_contained(
                    llvm::map_range(function.defaults, std::mem_fn(&AttributeProto::name)),
                    given.name),
            "{0} has the attribute '{1}', which its function does not take", description,
            given.name);
    return results;
  }

  /// The node itself, with what its function does in a region.
  Values readKeptCall(const FunctionProto &function, const NodeProto &node,
                      const std::string &description, const Values &operands, const Scope &scope) {
    check(llvm::none_of(node.attributes, [](const auto &each) { return each.graph != nullptr; }),
          "--keep-op: {0} has a subgraph, so it cannot be kept whole", description);
    mlir::Operation *op = addOperator(node, description, operands, scope, /*isDefined=*/true);
    for (const AttributeProto &attribute : function.defaults)
      if (std::string name = (torch::onnxAttributePrefix + attribute.name).str();
          !op->hasAttr(name))
        if (mlir::Attribute value = convert(attribute, description))
          op->setAttr(name, value);
    mlir::OpBuilder::InsertionGuard place(builder);
    builder.createBlock(&op->getRegion(0));
    add(mlir::OperationState(op->getLoc(), torch::terminatorOp,
                             readCall(function, node, description, operands, scope), {}));
    return op->getResults();
  }

  const ModelProto &model;
  TensorLoader &loader;
  mlir::MLIRContext *context;
  mlir::OpBuilder builder;
  Source source;
  std::map<std::tuple<StringRef, StringRef, StringRef>, const FunctionProto *> functions;
  mlir::Value none;
  int64_t nodeCount = 0;
};

} // namespace

Source buildSource(const ModelProto &model, TensorLoader &loader, ArrayRef<std::string> keptOps,
                   mlir::MLIRContext &context) {
  checkNodeCount(countNodes(model));
  context.loadDialect<torch::TorchDialect, mlir::func::FuncDialect>();
  return Reader(model, loader, keptOps, context).read();
}

} // namespace tenon::onnx
