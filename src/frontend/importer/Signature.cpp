#include "frontend/importer/Signature.h"

#include "dim/Parser.h"
#include "formats/ElementType.h"
#include "formats/torch/Dialect.h"
#include "frontend/importer/AtenImporter.h"
#include "support/Limits.h"

#include "llvm/Support/GlobPattern.h"

namespace tenon {
namespace {

/// What exporters write for a dim of which they know nothing. Such dims need not be equal.
constexpr llvm::StringLiteral placeholders[] = {"", "?", "*", "-1", "None"};

constexpr llvm::StringLiteral sequenceParts[] = {"#elements", "#counts", "#shapes", "#ranks"};
constexpr llvm::StringLiteral shapePart = "#shape";
constexpr llvm::StringLiteral presencePart = "#present";

/// These write an ONNX graph by running the model on examples.
constexpr llvm::StringLiteral tracers[] = {"pytorch", "tf2onnx"};

bool wasTraced(mlir::func::FuncOp function) {
  auto producer = function->getAttrOfType<mlir::StringAttr>("torch.onnx_meta.producer_name");
  return (producer && llvm::is_contained(tracers, producer.getValue())) || isAtenFunction(function);
}

Dim anonymousDim(StringRef input, size_t axis) {
  return Dim::symbol(tenon::format("{0}.{1}", input, axis));
}

/// Each is absent where the user wrote `?`.
SmallVector<std::optional<Dim>> parseShape(StringRef text) {
  text = text.trim();
  if (text.starts_with("[") && text.ends_with("]"))
    text = text.drop_front().drop_back().trim();
  SmallVector<std::optional<Dim>> dims;
  if (text.empty())
    return dims;
  DimParser parser(text);
  do
    dims.push_back(parser.accept("?") ? std::optional<Dim>() : parser.dim());
  while (parser.accept(","));
  parser.expectEnd();
  return dims;
}

/// The positions of the input that has the name `pattern`, or else of those that match it.
SmallVector<size_t> findInputs(ArrayRef<Input> inputs, StringRef pattern) {
  for (auto [position, input] : llvm::enumerate(inputs))
    if (input.name == pattern)
      return {position};
  SmallVector<size_t> positions;
  if (auto glob = llvm::expectedToOptional(llvm::GlobPattern::create(pattern)))
    for (auto [position, input] : llvm::enumerate(inputs))
      if (glob->match(input.name))
        positions.push_back(position);
  if (positions.empty())
    fail("the model has no input '{0}'; its inputs are {1}", pattern,
         bracketed(llvm::map_range(inputs, [](const Input &input) { return input.name; })));
  return positions;
}

void blameOption(const std::string &origin, function_ref<void()> apply) {
  try {
    apply();
  } catch (const Error &error) {
    fail<UsageError>("{0}: {1}", origin, error.what());
  }
}

} // namespace

Signature::Signature(mlir::func::FuncOp function, const ImportOptions &options)
    : isTrace(!options.shapes.empty() && wasTraced(function)) {
  for (unsigned position : llvm::seq(function.getNumArguments())) {
    try {
      addInput(function, position);
    } catch (const Error &error) {
      fail("input '{0}': {1}", nameOfInput(function, position), error.what());
    }
  }
  isFixed =
      options.shapes.empty() && !wasTraced(function) && llvm::all_of(ports, [](const Input &port) {
        return llvm::all_of(port.shape, [](Dim dim) { return dim.constant().has_value(); });
      });
  applyShapes(options.shapes);
  for (auto [position, port] : llvm::enumerate(ports))
    check(!lacksRank[position],
          "the model does not give the rank of its input '{0}'; give its shape, as in "
          "--shape '{0}=batch,3'",
          port.name);
  for (size_t position : complexPorts) {
    ports[position].name += complexPart;
    ports[position].shape.push_back(2);
    checkRank(ports[position].shape.size());
  }
  for (const std::string &text : options.assumptions) {
    std::string origin = tenon::format("--assume '{0}'", text);
    blameOption(origin, [&] {
      DimParser parser(text);
      statements.push_back({parser.condition(), origin});
      parser.expectEnd();
    });
  }
  for (const Statement &statement : statements)
    blameOption(statement.origin, [&] { checkNames(statement); });
}

void Signature::addPort(Input port, bool hasRank) {
  checkRank(port.shape.size());
  ports.push_back(std::move(port));
  lacksRank.push_back(!hasRank);
}

void Signature::addInput(mlir::func::FuncOp function, unsigned position) {
  mlir::Type type = function.getArgument(position).getType();
  Layout &layout = layouts.emplace_back();
  if ((layout.isOptional = isa<torch::OptionalType>(type)))
    type = cast<torch::OptionalType>(type).getContained();
  if ((layout.isSequence = isa<torch::ListType>(type)))
    type = cast<torch::ListType>(type).getContained();
  std::optional<torch::Declaration> given = torch::declarationOf(type);
  if (!given)
    fail("only tensors, numbers and sequences of tensors are supported");
  const torch::Declaration &declared = *given;
  std::optional<DType> real = partOfElement(declared.element);
  if (real && isAtenFunction(function))
    complexPorts.push_back(ports.size());
  else
    real.reset();
  Input input{nameOfInput(function, position), real ? *real : dtypeOfElement(declared.element), {}};
  auto names = function.getArgAttrOfType<mlir::ArrayAttr>(position, torch::dimNamesAttribute);
  for (auto [axis, size] : llvm::enumerate(declared.sizes.value_or(Sizes()))) {
    auto text = names && axis < names.size() ? dyn_cast<mlir::StringAttr>(names[axis]) : nullptr;
    StringRef name = text ? text.getValue() : "";
    check(size <= largestSize, "its size {0} is too large", size);
    if (size >= 0)
      input.shape.push_back(size);
    else if (layout.isOptional || llvm::is_contained(placeholders, name))
      input.shape.push_back(anonymousDim(input.name, axis));
    else
      input.shape.push_back(Dim::symbol(name));
  }
  if (layout.isSequence) {
    if (declared.sizes)
      layout.rank = std::ssize(*declared.sizes);
    for (StringRef part : sequenceParts) {
      std::string name = input.name + part.str();
      addPort({name, part == sequenceParts[0] ? input.dtype : DType::I64, {anonymousDim(name, 0)}});
    }
  } else {
    addPort(input, declared.sizes.has_value());
  }
  if (layout.isOptional)
    addPort({input.name + presencePart.str(), DType::Bool, {}});
}

void Signature::applyShapes(ArrayRef<std::string> options) {
  struct Choice {
    SmallVector<std::optional<Dim>> dims;
    std::string origin;
  };
  // Where several options name an input, the last one holds.
  std::map<size_t, Choice> choices;
  for (StringRef option : options) {
    std::string origin = tenon::format("--shape '{0}'", option);
    blameOption(origin, [&] {
      check(option.contains('='), "expected a name, '=' and dims, as in ids=batch,128");
      auto [pattern, dims] = option.rsplit('=');
      for (size_t position : findInputs(ports, pattern))
        choices[position] = {parseShape(dims), origin};
    });
  }

  Substitution renamed;
  for (const auto &[position, choice] : choices)
    blameOption(choice.origin, [&] { applyShape(position, choice.dims, choice.origin, renamed); });
  // A dim that the file shares between inputs stays shared, unless the user describes it twice.
  for (auto [position, port] : llvm::enumerate(ports)) {
    auto choice = choices.find(position);
    for (auto [axis, dim] : llvm::enumerate(port.shape))
      if (choice == choices.end() || !choice->second.dims[axis])
        dim = substitute(dim, renamed);
  }
}

void Signature::applyShape(size_t position, ArrayRef<std::optional<Dim>> dims,
                           const std::string &origin, Substitution &renamed) {
  Input &port = ports[position];
  if (lacksRank[position])
    for (size_t axis : llvm::seq(dims.size()))
      port.shape.push_back(anonymousDim(port.name, axis));
  lacksRank[position] = false;
  check(dims.size() == port.shape.size(), "the input '{0}' has {1} dims, {2}, not {3}", port.name,
        port.shape.size(), bracketed(port.shape), dims.size());
  for (auto [axis, given] : llvm::enumerate(dims)) {
    if (!given)
      continue;
    Dim dim = *given;
    if (std::optional<int64_t> size = dim.constant()) {
      check(*size >= 0 && *size <= largestSize, "{0} is not a size; name a dim that may vary",
            *size);
    } else if (!dim.isSymbol()) {
      dim = anonymousDim(port.name, axis);
      statements.push_back({eq(dim, *given), origin});
    }
    if (Dim fixed = port.shape[axis]; isTrace && fixed.constant() && dim != fixed) {
      std::string reason = tenon::format(
          "axis {0} of '{1}' was exported with the fixed size {2}; export it as dynamic to use "
          "other sizes",
          axis, port.name, fixed);
      check(!dim.constant(), "{0}", reason);
      statements.push_back({eq(dim, fixed), origin, reason});
    }
    if (port.shape[axis].isSymbol())
      renamed.try_emplace(port.shape[axis], dim);
    port.shape[axis] = dim;
  }
}

void Signature::checkNames(const Statement &statement) const {
  Dims known;
  for (const Input &port : ports)
    for (Dim dim : port.shape)
      if (dim.isSymbol() && !llvm::is_contained(known, dim))
        known.push_back(dim);
  for (Dim side : {statement.condition.left, statement.condition.right})
    for (Dim symbol : side.symbols())
      if (!llvm::is_contained(known, symbol))
        fail("no input has a dim '{0}'; their dims are {1}", symbol.name(), bracketed(known));
}

Values Signature::enter(Builder &builder) const {
  for (const Statement &statement : statements) {
    builder.setLocation(
        mlir::NameLoc::get(mlir::StringAttr::get(builder.context(), statement.origin)));
    blameOption(statement.origin, [&] {
      std::string text = tenon::format("{0}", statement.condition);
      if (statement.reason.empty())
        require(statement.condition, "{} does not hold: its sides are {} and {}", StringRef(text),
                statement.condition.left, statement.condition.right);
      else
        require(statement.condition, "{}", StringRef(statement.reason));
    });
  }

  Tensors tensors = builder.inputs();
  Values arguments;
  size_t next = 0;
  for (const Layout &layout : layouts) {
    if (layout.isSequence) {
      std::string subject = tenon::format("input '{0}'", ports[next].name);
      builder.setLocation(mlir::NameLoc::get(mlir::StringAttr::get(builder.context(), subject)));
      ArrayRef<Tensor> parts = ArrayRef(tensors).drop_front(next);
      arguments.push_back(
          Sequence::fromCaller(Sequence::Packed::takeFrom(parts)).presuming(layout.rank));
      next += std::size(sequenceParts);
    } else {
      arguments.push_back(tensors[next++]);
    }
    if (layout.isOptional)
      arguments.back().isPresent = tensors[next++];
  }
  return arguments;
}

void addOutputPorts(const std::string &name, const Value &value, Tensors &tensors,
                    std::vector<std::string> &names) {
  check(bool(value), "the output '{0}' has no value", name);
  if (value.sequence) {
    tensors.append(value.sequence->pack().tensors());
    for (StringRef part : sequenceParts)
      names.push_back(name + part.str());
  } else if (value.shape) {
    tensors.append({value.tensor, value.shape});
    names.insert(names.end(), {name + sequenceParts[0].str(), name + shapePart.str()});
  } else {
    tensors.push_back(value.tensor);
    names.push_back(name);
  }
  if (value.isPresent) {
    tensors.push_back(value.isPresent);
    names.push_back(name + presencePart.str());
  }
}

} // namespace tenon
