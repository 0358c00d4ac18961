/// Ops with scalar bodies.

#include "core/builder/Draft.h"

namespace tenon {
namespace {

Tensor checkedScalar(Tensor x) {
  if (x.rank() != 0)
    fail<InternalError>("a scalar body gives {0}", x);
  return x;
}

mlir::NamedAttribute indexInto(Tensor x, Index index) {
  if (std::ssize(index) != x.rank())
    fail<InternalError>("{0} is no index of {1}", bracketed(index), x);
  Builder &builder = Builder::current();
  return builder.attribute("index", builder.facts().simplify(index));
}

} // namespace

Tensor Tensor::at(Index index) const {
  Builder &builder = Builder::current();
  mlir::NamedAttribute position = indexInto(*this, index);
  return tensorOf(
      builder
          .insert(LoadOp::getOperationName(), valueOf(*this), builder.type({}, dtype()), position)
          ->getResult(0));
}

Tensor generate(ArrayRef<Dim> target, function_ref<Tensor(Index)> element) {
  Builder &builder = Builder::current();
  for (Dim dim : target)
    require(ge(dim, 0), "the shape {} has a negative size", target);
  Dims shape = llvm::map_to_vector<4>(target, [&](Dim dim) { return builder.settle(dim); });
  return generateUnchecked(shape, element);
}

Tensor generateUnchecked(ArrayRef<Dim> shape, function_ref<Tensor(Index)> element) {
  Builder &builder = Builder::current();
  Draft draft(GenerateOp::getOperationName(), {}, builder.type(shape, DType::F32));
  Tensor value;
  {
    Builder::Scope scope(builder, draft.block());
    value = checkedScalar(element(draft.addIndices(shape.size(), "i")));
    draft.yield(value);
  }
  return draft.finish(builder.type(shape, value.dtype())).front();
}

Tensors fold(Dim count, ArrayRef<Tensor> initial,
             function_ref<Tensors(Dim, ArrayRef<Tensor>)> step) {
  count = simplify(count);
  if (count == 0 || count == 1)
    return count == 0 ? Tensors(initial) : step(0, initial);

  Builder &builder = Builder::current();
  Draft draft(FoldOp::getOperationName(), initial, {},
              builder.attribute("extents", ArrayRef(count)));
  SmallVector<mlir::Type> types;
  {
    Builder::Scope scope(builder, draft.block());
    Tensors carried;
    for (Tensor value : initial) {
      types.push_back(valueOf(checkedScalar(value)).getType());
      carried.push_back(draft.addTensor(types.back()));
    }
    draft.yield(step(draft.addIndices(1, "k").front(), carried));
  }
  return draft.finish(types);
}

Tensor foldOver(Function function, ArrayRef<Dim> extents, Tensor initial,
                function_ref<Tensor(Index)> term) {
  if (extents.empty())
    return map(function, {initial, term({})});
  auto step = [&](Dim outer, ArrayRef<Tensor> partial) -> Tensors {
    return {foldOver(function, extents.drop_front(), partial[0], [&](Index inner) {
      Dims index = {outer};
      llvm::append_range(index, inner);
      return term(index);
    })};
  };
  return fold(extents.front(), initial, step).front();
}

Tensor dot(const DotSpec &spec, ArrayRef<Dim> extents, function_ref<Tensors(Index)> factors) {
  Builder &builder = Builder::current();
  SmallVector<mlir::NamedAttribute> attributes = {
      builder.attribute("extents", extents),
      {"algorithm", AlgorithmAttr::get(builder.context(), spec.algorithm)},
      {"layout", OperandLayoutAttr::get(builder.context(), spec.layout)},
      {"arithmetic", ArithmeticAttr::get(builder.context(), spec.arithmetic)}};
  if (spec.groupSize)
    attributes.push_back(builder.attribute("group_size", *spec.groupSize));
  if (spec.subByte)
    attributes.push_back(builder.attribute("bits", spec.subByte->bits));
  if (spec.range)
    attributes.push_back(builder.attribute("range", Sizes{static_cast<int64_t>(spec.range->low),
                                                          static_cast<int64_t>(spec.range->high)}));
  Draft draft(DotOp::getOperationName(), {}, {}, attributes);
  {
    Builder::Scope scope(builder, draft.block());
    draft.yield(factors(draft.addIndices(extents.size(), "k")));
  }
  DType sum = spec.arithmetic == Arithmetic::Int8 ? DType::I32 : DType::F32;
  return draft.finish(builder.type({}, sum)).front();
}

Tensor update(Tensor target, ArrayRef<Dim> steps, ArrayRef<int64_t> independent,
              function_ref<Write(Tensor, Index)> step) {
  Builder &builder = Builder::current();
  target = builder.simplifyType(target);
  mlir::Type type = valueOf(target).getType();
  Draft draft(UpdateOp::getOperationName(), target, {},
              {builder.attribute("steps", builder.facts().simplify(steps)),
               builder.attribute("independent", independent)});
  {
    Builder::Scope scope(builder, draft.block());
    Tensor current = draft.addTensor(type);
    auto [index, value] = step(current, draft.addIndices(steps.size(), "i"));
    check(value.dtype() == target.dtype(), "cannot write {0} into {1}", value.dtype(), target);
    builder.insert(WriteOp::getOperationName(), valueOf(checkedScalar(value)), {},
                   indexInto(target, index));
  }
  return draft.finish(type).front();
}

} // namespace tenon
