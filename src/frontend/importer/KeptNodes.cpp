/// The ONNX nodes that an export leaves whole.

#include "core/builder/Builder.h"
#include "formats/Values.h"
#include "frontend/importer/GraphImporter.h"
#include "frontend/importer/Keeping.h"
#include "frontend/importer/Parameters.h"
#include "frontend/importer/SourceNode.h"
#include "frontend/onnx/Rules.h"

#include "llvm/ADT/ScopeExit.h"

namespace tenon {
namespace {

bool isNamed(mlir::Value result) { return !isa<torch::NoneType>(result.getType()); }

/// The tensors among `results` that `op` names.
Tensors namedResults(mlir::Operation *op, ArrayRef<Value> results) {
  Tensors tensors;
  for (auto [name, result] : llvm::zip(op->getResults(), results))
    if (isNamed(name) && result)
      tensors.push_back(result.asTensor("--keep-op: an output of a node that is kept whole"));
  return tensors;
}

} // namespace

Values GraphImporter::importKept(mlir::Operation *op) {
  Values inputs = lookUp(op->getOperands());
  KeptCall call(op, source.weights);
  for (auto [position, input] : llvm::enumerate(inputs))
    if (input)
      call.addOperand(format("input{0}", position),
                      input.asTensor("--keep-op: an input of a node that is kept whole"));

  bool hasCFunction = source.cFunctions.contains(kindOf(op));
  Tensors kept;
  if (!hasCFunction && !isDefinedByRegion(op) && !onnx::Rules::all().find(kindOf(op))) {
    kept = call.finish(declaredResults(op));
  } else {
    // This gives the shapes and the checks. The ops that it builds are dead afterwards.
    size_t drawCount = llvm::range_size(valueOf(draws).getUses());
    Values plain = applyRule(op, inputs);
    Tensors like = namedResults(op, plain);
    if (llvm::all_of(like, isKnown))
      return plain;
    check(llvm::range_size(valueOf(draws).getUses()) == drawCount,
          "--keep-op: a node that draws random numbers cannot be kept whole");
    auto define = [&](ArrayRef<Tensor> arguments, const Substitution &) {
      return defineKept(op, inputs, arguments);
    };
    kept = call.finish(like, hasCFunction ? nullptr : KeptCall::Definition(define));
  }

  Values results;
  ArrayRef<Tensor> rest = kept;
  for (mlir::Value name : op->getResults())
    results.push_back(isNamed(name) && !rest.empty() ? rest.consume_front() : Tensor());
  return results;
}

Tensors GraphImporter::defineKept(mlir::Operation *op, ArrayRef<Value> outer,
                                  ArrayRef<Tensor> arguments) {
  Values inputs;
  for (auto [use, input] : llvm::zip_equal(op->getOpOperands(), outer)) {
    Tensor argument = input ? arguments.consume_front() : Tensor();
    std::optional<Array> known = input ? input.tensor.constant() : std::nullopt;
    bool isList = known && known->dtype() == DType::I64 && known->rank() < 2;
    inputs.push_back(known && (isList || isSetting(use)) ? constant(*known) : argument);
  }
  // The body of a function refers to the node's own inputs.
  auto bindInputs = [&](ArrayRef<Value> given) {
    for (auto [name, value] : llvm::zip_equal(op->getOperands(), given))
      values[name] = value;
  };
  bindInputs(inputs);
  llvm::scope_exit restore([&] { bindInputs(outer); });
  try {
    return namedResults(op, applyRule(op, inputs));
  } catch (const onnx::Undecided &) {
    fail("--keep-op: only a run decides the rank of its result, so it cannot be kept whole");
  }
}

SmallVector<KeptCall::Declared> GraphImporter::declaredResults(mlir::Operation *op) const {
  // A dim that has the name of a dim of an input, the node's or the model's, is that dim.
  llvm::StringMap<Dim> named;
  SmallVector<mlir::Value> inputs(op->getOperands());
  llvm::append_range(inputs, function->getRegion(0).getArguments());
  for (mlir::Value input : inputs)
    if (std::optional<NamedDeclaration> declared = declarationOf(input))
      if (Value value = values.lookup(input);
          value.isPlainTensor() && value.tensor.rank() == std::ssize(declared->dimNames))
        for (auto [name, dim] : llvm::zip_equal(declared->dimNames, value.tensor.shape()))
          named.try_emplace(name, dim);
  named.erase("");

  SmallVector<KeptCall::Declared> results;
  for (mlir::Value result : llvm::make_filter_range(op->getResults(), isNamed)) {
    results.push_back(KeptCall::declared(result));
    NamedDeclaration declared = declarationOf(result).value_or(NamedDeclaration());
    for (auto [dim, name] : llvm::zip(results.back().shape, declared.dimNames))
      if (auto found = named.find(name); !dim && found != named.end())
        dim = found->second;
  }
  return results;
}

} // namespace tenon
