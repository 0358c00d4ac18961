/// Brings a view into a layout. Where that would take a reshape to two dynamic dims, it gathers.

#include "exporters/tosa/layout/View.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace tenon::tosa {
namespace {

/// More than the heads of any attention layer.
constexpr int64_t mostUnrolled = 128;

Group joinedGroups(Group front, const Group &back) {
  llvm::append_range(front, back);
  return front;
}

View viewOfSource(const View &view, const Source &source) {
  return view.heldIn(source.wire, source.layout);
}

Layout withoutRepeats(const View &view, Layout target) {
  for (Group &group : target)
    if (llvm::none_of(group, [&](int64_t factor) { return view.varies(factor); }))
      group.clear();
  return target;
}

/// The transpose that gives `target`, if there is one.
std::optional<Sizes> permutationTo(const Layout &source, const Layout &target) {
  if (source.size() != target.size())
    return std::nullopt;
  Sizes order;
  for (const Group &group : target) {
    auto all = llvm::seq(std::ssize(source));
    auto found = llvm::find_if(all, [&](int64_t axis) {
      return source[axis] == group && !llvm::is_contained(order, axis);
    });
    if (found == all.end())
      return std::nullopt;
    order.push_back(*found);
  }
  return order;
}

/// An axis whose first factor is constant and is followed by a dynamic one, as heads are by a
/// batch.
std::optional<int64_t> axisToUnroll(const View &view, const Layout &target) {
  for (auto [axis, group] : llvm::enumerate(target))
    if (!view.sizeOf(group).constant() && !view.isDynamic(group.front()) &&
        view.sizes[group.front()].offset() <= mostUnrolled)
      return axis;
  return std::nullopt;
}

/// The part of `view` at one `position` along `factor`.
View partAt(View view, int64_t factor, int64_t position) {
  if (!view.varies(factor))
    return view;
  auto [wire, layout] = view.sources.front();
  auto *group = llvm::find_if(layout, [&](const Group &each) {
    return !each.empty() && each.front() == factor && view.sizeOf(each).constant();
  });
  if (group == layout.end()) {
    Group rest = flattened(layout);
    llvm::erase(rest, factor);
    layout = {{factor}, rest};
    wire = view.in(layout);
    group = layout.begin();
  }
  group->erase(group->begin());
  Dim size = view.sizeOf(*group);
  return view.heldIn(slice(wire, group - layout.begin(), position * size.offset(), size), layout);
}

/// The `[count, size]` addresses `start + i * stride`, for each of the vector `starts`.
Wire addresses(const Wire &starts, Dim size, Dim stride) {
  Code &code = *starts.code;
  Wire steps = reshape(code.iota(size), {1, size});
  if (stride != 1)
    steps = steps * reshape(cast(code.valueOf(stride), DType::I32), {1, 1});
  return reshape(starts, {starts.shape[0], 1}) + steps;
}

/// For a target with several dynamic axes.
Wire unflatten(const View &view, Layout target) {
  Code &code = *view.sources.front().wire.code;
  if (std::optional<int64_t> axis = axisToUnroll(view, target)) {
    int64_t factor = target[*axis].front();
    target[*axis].erase(target[*axis].begin());
    Wires parts;
    for (int64_t position : llvm::seq(view.sizes[factor].offset()))
      parts.push_back(partAt(view, factor, position).in(target));
    return concat(parts, *axis);
  }
  Dims shape = view.shapeOf(target);
  if (target.size() != 3)
    code.refuse(format("TOSA cannot reshape to {0}, which has several dynamic dims; fix all but "
                       "one of them with --shape",
                       bracketed(shape)));

  // Only a gather can split an axis in two, and it reads another copy for each of its rows.
  Sizes order = {0, 1, 2};
  std::ranges::sort(order, {}, [&](int64_t axis) {
    return std::tuple(shape[axis].constant().has_value(), code.bulkOf(shape[axis]), axis);
  });
  Dim rows = shape[order[0]], columns = shape[order[1]];
  code.noteRepeats(rows);
  Wire flat = view.in({{}, joinedGroups(target[order[0]], target[order[1]]), target[order[2]]});
  Wire starts = code.iota(rows) * reshape(cast(code.valueOf(columns), DType::I32), Dim(1));
  return transpose(gather(broadcast(flat, 0, rows), addresses(starts, columns, 1)),
                   mlir::invertPermutationVector(order));
}

/// Reads the `runs` in their order, from the flattened source.
Wire gatherRuns(const View &view, Layout runs) {
  const auto &[wire, layout] = view.sources.front();
  Group stored = flattened(layout);
  Dim width = 1;
  if (runs.back().back() == stored.back() && view.sizeOf(runs.back()).constant()) {
    width = view.sizeOf(runs.back());
    stored.pop_back_n(runs.pop_back_val().size());
  }
  Wire indices = wire.code->iota(1);
  for (const Group &run : runs) {
    const auto *last = llvm::find(stored, run.back());
    Dim stride = last == stored.end() ? 0 : view.sizeOf(Group(last + 1, std::cend(stored)));
    indices = addresses(indices, view.sizeOf(run), stride);
    indices = reshape(indices, product(indices.shape));
  }
  return gather(reshape(wire, {1, view.sizeOf(stored), width}),
                reshape(indices, {1, indices.shape[0]}));
}

/// For a target with at most one dynamic axis. The result has its elements in the order of
/// `wanted`.
Wire reorder(const View &view, const Group &wanted) {
  const auto &[wire, layout] = view.sources.front();
  Group stored = flattened(layout);
  auto placeOf = [&](int64_t factor) { return llvm::find(stored, factor) - stored.begin(); };
  // Factors that follow each other in both, or that both repeat.
  Layout runs;
  for (int64_t factor : wanted) {
    int64_t previous = runs.empty() ? -1 : runs.back().back();
    if (previous < 0 || view.varies(previous) != view.varies(factor) ||
        (view.varies(factor) && placeOf(previous) + 1 != placeOf(factor)))
      runs.emplace_back();
    runs.back().push_back(factor);
  }

  Layout held = runs;
  std::ranges::sort(held, {}, [&](const Group &run) { return std::pair(placeOf(run[0]), run[0]); });
  Dims shape = view.shapeOf(withoutRepeats(view, held));
  if (countDynamic(shape) <= 1) {
    Wire result = transpose(reshape(wire, shape), *permutationTo(held, runs));
    // Constant sizes come first, while they can still be tiled.
    for (bool isDynamic : {false, true})
      for (auto [axis, size] : llvm::enumerate(view.shapeOf(runs)))
        if (!view.varies(runs[axis].front()) && size.constant().has_value() != isDynamic)
          result = broadcast(result, static_cast<int64_t>(axis), size);
    return result;
  }

  Layout sorted = layout;
  std::ranges::sort(sorted, {}, [&](const Group &group) {
    return group.empty() ? wanted.end() : llvm::find(wanted, group.front());
  });
  return flattened(sorted) == wanted ? transpose(wire, *permutationTo(layout, sorted))
                                     : gatherRuns(view, runs);
}

} // namespace

Wire View::looselyIn(const Layout &wanted) const {
  if (combine)
    return combine(llvm::map_to_vector<3>(sources, [&](const Source &source) {
      return viewOfSource(*this, source).looselyIn(wanted);
    }));
  Layout target = withoutRepeats(*this, wanted);
  if (std::optional<Sizes> order = permutationTo(sources.front().layout, target))
    return transpose(sources.front().wire, *order);
  Dims shape = shapeOf(target);
  return countDynamic(shape) > 1 ? unflatten(*this, target)
                                 : reshape(reorder(*this, flattened(target)), shape);
}

Wire View::in(const Layout &target) const {
  Wire result = looselyIn(target);
  for (bool isDynamic : {false, true})
    for (auto [axis, size] : llvm::enumerate(shapeOf(target)))
      if (result.shape[axis] == 1 && size.constant().has_value() != isDynamic)
        result = broadcast(result, static_cast<int64_t>(axis), size);
  return result;
}

bool View::suits(const Layout &wanted) const {
  return llvm::all_of(sources, [&](const Source &source) {
    Layout target = withoutRepeats(viewOfSource(*this, source), wanted);
    return countDynamic(shapeOf(target)) <= 1 || permutationTo(source.layout, target);
  });
}

} // namespace tenon::tosa
