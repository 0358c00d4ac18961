/// The edges of an ATen function: its arguments, its state and its results.

#include "frontend/importer/AtenFunction.h"

#include "core/ir/Parameters.h"
#include "core/ir/State.h"
#include "formats/ElementType.h"
#include "formats/torch/Dialect.h"
#include "frontend/aten/Complex.h"
#include "frontend/importer/AtenImporter.h"
#include "frontend/importer/Signature.h"
#include "frontend/ops/Random.h"
#include "frontend/ops/Shapes.h"
#include "interpreter/Interpreter.h"

namespace tenon {
namespace {

/// A global slot that the function changes.
struct State {
  StringRef slot;
  Array initial;
  /// The name of the parameter that `initial` is, or null.
  mlir::Attribute parameter = nullptr;
};

struct Results {
  Tensors tensors;
  std::vector<std::string> names;

  /// The items of a list are results of their own. `None` and strings are left out.
  void add(const aten::Value &value, StringRef name) {
    if (value.isComplex()) {
      Complex x = aten::complexAt({value}, 0);
      check(!isHalf(x.real.dtype()), "the model returns complex32, which is not supported");
      add(stack({x.real, x.imaginary}, -1), name);
      names.back() += complexPart;
    } else if (value.isList()) {
      for (auto [position, item] : llvm::enumerate(value.list().items))
        add(item, name.empty() ? "" : tenon::format("{0}.{1}", name, position));
    } else if (value.isTensor() || value.isNumber()) {
      names.push_back(name.empty() ? tenon::format("output{0}", tensors.size()) : name.str());
      tensors.push_back(value.tensor());
    }
  }

  Results chosen(ArrayRef<std::string> wanted) const {
    Results kept;
    for (const std::string &name : wanted) {
      auto found = llvm::find_if(names, [&](const std::string &each) {
        return each == name || each == name + complexPart.str();
      });
      if (found == names.end())
        fail<UsageError>("--outputs: the model has no output '{0}'; its outputs are {1}", name,
                         bracketed(names));
      kept.tensors.push_back(tensors[found - names.begin()]);
      kept.names.push_back(*found);
    }
    return kept;
  }
};

/// A value, and whether the function has changed it since.
struct Watched {
  explicit Watched(const aten::Value &value)
      : value(value), start(value.isTensor() || value.isNumber() ? value.tensor() : Tensor()) {
    if (const aten::Value &first = value.isComplex() ? value.parts()[0] : value; first.isTensor()) {
      memory = first.alias();
      version = memory->storage->version;
    }
  }
  bool isWritten() const { return memory && memory->storage->version != version; }

  aten::Value value;
  /// Stays as it is if an op such as `t_` changes `value`.
  std::optional<aten::Alias> memory;
  int64_t version = 0;
  Tensor start;
};

State stateOf(StringRef slot, Tensor start) {
  check(bool(start), "the slot '{0}' changes, and is neither a tensor nor a number", slot);
  if (auto weight = valueOf(start).getDefiningOp<WeightOp>())
    return {slot, arrayOf(weight), weight->getAttr(parameterAttribute)};
  if (std::optional<Array> array = start.constant())
    return {slot, *array};
  std::optional<double> uniform = start.uniformValue();
  std::optional<Sizes> shape = constantIntegers(fromDims(start.shape()));
  if (!uniform || !shape)
    fail("the slot '{0}' changes, so its initial value must be a literal", slot);
  Array array = Array::zeros(start.dtype(), *shape);
  for (int64_t index : llvm::seq(array.count()))
    array.setReal(index, *uniform);
  return {slot, array};
}

aten::Value entered(Tensor input, bool isNumber) {
  return isNumber ? aten::Value::ofElement(input) : aten::Value(input);
}

/// Takes the slots outside `states` for constants. If that proves wrong, it adds them to `states`
/// and returns nothing.
mlir::OwningOpRef<mlir::ModuleOp> importWith(std::vector<State> &states, const Source &source,
                                             mlir::func::FuncOp function,
                                             const ImportOptions &options, Reporter &reporter,
                                             Inferences *inferences) {
  Signature signature(function, options);
  std::vector<Input> inputs = signature.inputs();
  for (const State &state : states)
    inputs.push_back({state.slot.str(), state.initial.dtype(), dimsOf(state.initial.shape())});
  mlir::MLIRContext *context = function.getContext();
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(mlir::UnknownLoc::get(context));
  Builder builder(*module, "main", inputs, evaluateOp);
  signature.enter(builder);
  Tensors ports = builder.inputs();
  unsigned count = function.getNumArguments();

  AtenImporter importer(source, function, options, reporter, inferences);
  importer.initializeSlots();
  for (auto [state, port] : llvm::zip(states, llvm::drop_begin(ports, count)))
    importer.slots[state.slot] = entered(port, importer.slots[state.slot].isNumber());
  aten::Values arguments;
  for (auto [type, port] : llvm::zip(function.getArgumentTypes(), ports))
    arguments.push_back(entered(port, isa<torch::SpelledType>(type)));
  std::vector<Watched> watchedArguments(arguments.begin(), arguments.end());
  for (auto [type, argument] : llvm::zip(function.getArgumentTypes(), arguments))
    if (auto declared = torch::declarationOf(type); declared && partOfElement(declared->element))
      argument = aten::viewAsComplex(argument.alias());
  std::vector<Watched> watchedSlots;
  for (const auto &[name, value] : importer.slots)
    watchedSlots.emplace_back(value);

  aten::Values returned = importer.importFunction(arguments);

  DenseSet<StringRef> shared;
  walkReachable(function, [&](mlir::Operation *op) {
    if (auto slot = op->getAttrOfType<mlir::FlatSymbolRefAttr>("slot");
        slot && op->hasAttr(torch::stateAttribute))
      shared.insert(slot.getValue());
  });
  size_t knownStates = states.size();
  for (auto [entry, watched] : llvm::zip(importer.slots, watchedSlots))
    if ((entry.second != watched.value || watched.isWritten() || shared.contains(entry.first)) &&
        llvm::none_of(states, [&](const State &state) { return state.slot == entry.first; }))
      states.push_back(stateOf(entry.first, watched.start));
  if (states.size() > knownStates)
    return nullptr;

  Results results;
  for (auto [position, value] : llvm::enumerate(returned)) {
    auto name = function.getResultAttrOfType<mlir::StringAttr>(position, torch::valueNameAttribute);
    results.add(value, name ? name.getValue() : "");
  }
  if (!options.outputs.empty())
    results = results.chosen(options.outputs);

  SmallVector<int64_t> writes;
  auto writeBack = [&](int64_t position, Tensor value) {
    const Input &input = inputs[position];
    check(value.dtype() == input.dtype, "'{0}' changes from {1} to {2}", input.name, input.dtype,
          value.dtype());
    results.tensors.push_back(withShape(value, input.shape));
    results.names.push_back(input.name);
    writes.push_back(position);
  };
  for (auto [position, watched] : llvm::enumerate(watchedArguments))
    if (isa<torch::MutableTensorType>(function.getArgumentTypes()[position]) && watched.isWritten())
      writeBack(position, watched.memory->read());
  for (auto [position, state] : llvm::enumerate(states))
    writeBack(count + position, importer.slots[state.slot].tensor());

  mlir::func::FuncOp core = builder.finish(results.tensors, results.names);
  for (auto [position, argument] : llvm::enumerate(writes))
    core.setResultAttr(results.tensors.size() - writes.size() + position, writesAttribute,
                       builder.ops().getI64IntegerAttr(argument));
  for (auto [position, state] : llvm::enumerate(states)) {
    core.setArgAttr(count + position, initialAttribute,
                    builder.ops().getI64IntegerAttr(weightsOf(context).add(state.initial)));
    if (state.parameter)
      core.setArgAttr(count + position, parameterAttribute, state.parameter);
    if (state.slot == drawsName)
      core.setArgAttr(count + position, randomAttribute, builder.ops().getStringAttr("torch"));
  }
  return module;
}

} // namespace

mlir::OwningOpRef<mlir::ModuleOp> importAtenFunction(const Source &source,
                                                     mlir::func::FuncOp function,
                                                     const ImportOptions &options,
                                                     Reporter &reporter, Inferences *inferences) {
  for (auto [position, type] : llvm::enumerate(function.getArgumentTypes()))
    check(torch::declarationOf(type).has_value(),
          "input '{0}': only tensors and numbers can be inputs, not {1}",
          nameOfInput(function, position), type);
  for (std::vector<State> states;;)
    if (auto module = importWith(states, source, function, options, reporter, inferences))
      return module;
}

} // namespace tenon
