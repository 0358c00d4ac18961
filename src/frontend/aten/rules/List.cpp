/// Lists and tuples, which exist only on import, and what can be asked of a tensor.

#include "frontend/aten/Rules.h"
#include "frontend/aten/memory/Views.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

const Values &itemsAt(const Call &call, size_t position) {
  return call.value(position).list().items;
}

int64_t placeIn(ArrayRef<Value> items, int64_t position) {
  int64_t count = std::ssize(items);
  check(position >= -count && position < count, "the index {0} is out of range for a list of {1}",
        position, count);
  return position < 0 ? position + count : position;
}

Values itemOf(const Call &call) {
  const Values &items = itemsAt(call, 0);
  auto isInteger = [](const Value &item) { return item.kind() == Value::Kind::Integer; };
  if (!call.dim(1).constant() && !items.empty() && llvm::all_of(items, isInteger))
    return Value::ofElement(gather(fromDims(call.dims(0)), fromDim(call.dim(1)), 0));
  return items[placeIn(items, call.integer(1))];
}

Values sliceOf(const Call &call) {
  const Values &items = itemsAt(call, 0);
  int64_t count = std::ssize(items);
  int64_t step = call.integer(3, 1);
  check(step != 0, "a slice cannot have a step of 0");
  step = std::clamp(step, -count - 1, count + 1);
  int64_t low = step > 0 ? 0 : -1;
  auto bound = [&](size_t position, bool isHigh) {
    if (!call.has(position))
      return isHigh ? count + low : low;
    int64_t given = call.integer(position);
    return std::clamp(given < 0 ? given + count : given, low, count + low);
  };
  Values kept;
  for (int64_t next = bound(1, step < 0), end = bound(2, step > 0);
       step > 0 ? next < end : next > end; next += step)
    kept.push_back(items[next]);
  return Value::ofList(kept);
}

Dim areEqual(ArrayRef<Dim> a, ArrayRef<Dim> b) {
  Dim all = a.size() == b.size() ? 1 : 0;
  for (auto [x, y] : llvm::zip(a, b))
    all = min(all, indicate(eq(x, y)));
  return all;
}

Dim entryOf(ArrayRef<Dim> dims, const Call &call) {
  return dims[normalizeAxis(call.integer(1), std::ssize(dims))];
}

/// PyTorch counts a size of 0 as 1 in the strides of a new tensor.
Dims stridesOf(const Alias &x) {
  require(ge(product(x.shape()), 1), "the strides of an empty tensor are not supported");
  return layoutOf(x).strides;
}

Values isContiguous(const Call &call) {
  const Alias &x = call.alias(0);
  std::optional<Axes> order = orderOfFormat(call.integer(1, 0), x);
  check(order.has_value(), "it needs a memory format");
  return Value::ofBool(
      max(layoutOf(x).isDense(x.shape(), *order), indicate(eq(product(x.shape()), 0))));
}

void addQueries(Rules &rules) {
  rules.add("size sym_size", [](const Call &call) { return Value::ofDims(call.alias(0).shape()); });
  rules.add("size.int sym_size.int", [](const Call &call) {
    return Value::ofInteger(entryOf(call.alias(0).shape(), call));
  });
  rules.add("len.Tensor", [](const Call &call) { return Value::ofInteger(call[0].dim(0)); });
  rules.add("numel sym_numel",
            [](const Call &call) { return Value::ofInteger(product(call.alias(0).shape())); });
  rules.add("dim", [](const Call &call) { return Value::ofInteger(call.alias(0).rank()); });
  rules.add("_shape_as_tensor", [](const Call &call) { return fromDims(call.alias(0).shape()); });
  rules.add("prim.dtype",
            [](const Call &call) { return Value::ofInteger(scalarTypeOf(call.alias(0).dtype())); });
  rules.add("is_floating_point",
            [](const Call &call) { return Value::ofBool(isFloat(call.alias(0).dtype())); });
  rules.add("prim.device", [](const Call &) { return Value::ofText("cpu"); });
  rules.add("prim.layout", [](const Call &) { return Value::ofInteger(0); });

  auto addOnLayout = [&](StringRef ops, Rules::Build build) {
    rules.add(ops, {std::move(build), Strides::Given, true});
  };
  addOnLayout("stride.int sym_stride.int", [](const Call &call) {
    return Value::ofInteger(entryOf(stridesOf(call.alias(0)), call));
  });
  addOnLayout("storage_offset sym_storage_offset",
              [](const Call &call) { return Value::ofInteger(layoutOf(call.alias(0)).offset); });
  addOnLayout("is_contiguous is_contiguous.memory_format sym_is_contiguous", isContiguous);
}

} // namespace

void addListRules(Rules &rules) {
  addQueries(rules);
  rules.addOnComplex("prim.ListConstruct prim.TupleConstruct",
                     [](const Call &call) { return Value::ofList(call.arguments); });
  rules.addOnComplex("prim.ListUnpack prim.TupleUnpack",
                     [](const Call &call) { return itemsAt(call, 0); });
  rules.addOnComplex("__getitem__.t prim.TupleIndex", itemOf);
  rules.add("slice.t", sliceOf);
  rules.add("len.t", [](const Call &call) { return Value::ofInteger(itemsAt(call, 0).size()); });
  rules.add("list.t", [](const Call &call) { return Value::ofList(itemsAt(call, 0)); });
  rules.add("add.t", [](const Call &call) {
    Values items = itemsAt(call, 0);
    llvm::append_range(items, itemsAt(call, 1));
    return Value::ofList(items);
  });
  rules.add("append.t", [](const Call &call) {
    check(!call.value(1).isList(), "a list cannot be put into another after that is made");
    call.value(0).list().edit().push_back(call.value(1));
    return call.value(0);
  });
  rules.add("_set_item.t", [](const Call &call) {
    check(!call.value(2).isList(), "a list cannot be put into another after that is made");
    Values &items = call.value(0).list().edit();
    items[placeIn(items, call.integer(1))] = call.value(2);
    return call.value(0);
  });
  rules.add("eq.int_list",
            [](const Call &call) { return Value::ofBool(areEqual(call.dims(0), call.dims(1))); });
  rules.add("ne.int_list", [](const Call &call) {
    return Value::ofBool(1 - areEqual(call.dims(0), call.dims(1)));
  });
  rules.add("__contains__.int_list", [](const Call &call) {
    Dim any = 0;
    for (Dim item : call.dims(0))
      any = max(any, indicate(eq(item, call.dim(1))));
    return Value::ofBool(any);
  });
  rules.add("prim.min.self_int", [](const Call &call) {
    check(!call.dims(0).empty(), "the list is empty");
    return Value::ofElement(reduce(Function::Min, fromDims(call.dims(0)), 0));
  });
  rules.add("prim.max.self_int", [](const Call &call) {
    check(!call.dims(0).empty(), "the list is empty");
    return Value::ofElement(reduce(Function::Max, fromDims(call.dims(0)), 0));
  });
  rules.add("__range_length", [](const Call &call) {
    require(ne(call.dim(2), 0), "a range cannot have a step of 0");
    return Value::ofInteger(max(ceilDiv(call.dim(1) - call.dim(0), call.dim(2)), 0));
  });
  rules.add("__derive_index", [](const Call &call) {
    return Value::ofInteger(call.dim(1) + call.dim(0) * call.dim(2));
  });

  // Models format only the messages of their exceptions, for which the pattern will do.
  rules.addOnComplex("::derefine ::tensor_static_info_cast prim.unchecked_cast format",
                     [](const Call &call) { return call.value(0); });
  rules.add("warn prim.Print", [](const Call &) { return Values(); });
  rules.add("prim.Uninitialized", [](const Call &) { return Value(); });
}

} // namespace tenon::aten
