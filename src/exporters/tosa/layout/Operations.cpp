#include "exporters/tosa/layout/Operations.h"

namespace tenon::tosa {
namespace {

/// A chain that is put off is computed again for each layout, and each of its uses has its sources.
constexpr size_t mostDeferred = 32;
/// A table that is no larger may be repeated for each row of its indices.
constexpr int64_t largestRepeatedTable = 1 << 14;

Sizes axesBut(const View &view, int64_t except = -1) {
  Sizes axes = llvm::to_vector<4>(llvm::seq(std::ssize(view.axes)));
  llvm::erase(axes, except);
  return axes;
}

Group filtered(Group group, function_ref<bool(int64_t)> keeps) {
  llvm::erase_if(group, std::not_fn(keeps));
  return group;
}

Group without(const Group &group, const Group &others) {
  return filtered(group, [&](int64_t factor) { return !llvm::is_contained(others, factor); });
}

/// `layout` with `group` as one axis, at `position`.
Layout isolating(const Layout &layout, const Group &group, int64_t &position) {
  if (const auto *found = llvm::find(layout, group); found != layout.end()) {
    position = found - layout.begin();
    return layout;
  }
  Layout result;
  position = -1;
  for (const Group &part : splitBy(layout, [&](int64_t f) { return llvm::is_contained(group, f); }))
    if (part.empty() || !llvm::is_contained(group, part.front())) {
      result.push_back(part);
    } else if (position < 0) {
      position = std::ssize(result);
      result.push_back(group);
    }
  if (position < 0) {
    position = std::ssize(result);
    result.push_back(group);
  }
  return result;
}

/// Lets a wire's constant elements decide last, since they cost nothing to arrange.
std::pair<int64_t, bool> weightOf(const View &view) {
  mlir::Operation *source = view.sources.front().wire.value.getDefiningOp();
  return {countDynamic(view.shapeOf(view.layout())), !source || source->getNumOperands() > 0};
}

View deferred(ArrayRef<View> operands, const Combine &combine) {
  View result{operands.front().sizes, operands.front().axes, {}, {}};
  SmallVector<std::pair<size_t, Combine>> parts;
  for (const View &operand : operands) {
    llvm::append_range(result.sources, operand.sources);
    parts.push_back({operand.sources.size(), operand.combine});
  }
  result.combine = [parts, combine](ArrayRef<Wire> wires) {
    Wires values;
    for (const auto &[count, inner] : parts) {
      values.push_back(inner ? inner(wires.take_front(count)) : wires.front());
      wires = wires.drop_front(count);
    }
    return combine(values);
  };
  return result;
}

/// Makes `axis` of `view` one factor, of the size that `wire` has at `position`.
void resizeAxis(View &view, int64_t axis, Layout &layout, const Wire &wire, int64_t position) {
  Dim size = wire.shape[position];
  layout[position] = view.axes[axis] = size == 1 ? Group() : Group{view.addFactor(size)};
}

} // namespace

View pointwise(ArrayRef<View> given, const Combine &combine) {
  SmallVector<View, 3> operands(given);
  align(operands, axesBut(given.front()));
  const View &first = operands.front();
  View all = deferred(operands, combine);
  Group varying = filtered(flattened(first.axes), [&](int64_t f) { return all.varies(f); });
  auto covers = [&](const View &x) {
    return !x.combine && llvm::all_of(varying, [&](int64_t f) { return x.varies(f); });
  };

  const View *lead = nullptr;
  for (const View &candidate : operands) {
    auto follows = [&](const View &x) {
      return x.suits(candidate.layout()) || (!covers(x) && candidate.layout().size() == 3);
    };
    if (covers(candidate) && llvm::all_of(operands, follows) &&
        (!lead || weightOf(candidate) > weightOf(*lead)))
      lead = &candidate;
  }
  Layout layout = {varying};
  if (lead)
    layout = lead->layout();
  else if (llvm::none_of(operands, covers) && all.sources.size() <= mostDeferred &&
           llvm::count_if(varying, [&](int64_t f) { return first.isDynamic(f); }) > 1)
    return all;

  // An operand is broadcast for nothing along a whole axis.
  Layout finer = splitBy(layout, [&](int64_t factor) {
    int64_t readers = 0;
    for (const View &operand : operands)
      readers = 2 * readers + operand.varies(factor);
    return readers;
  });
  if (countDynamic(first.shapeOf(finer)) <= 1 && std::ssize(finer) <= largestLevelRank)
    layout = finer;
  return first.heldIn(all.looselyIn(layout), layout);
}

View reduce(const View &x, ArrayRef<int64_t> axes, bool countsRepeats,
            function_ref<Wire(const Wire &, int64_t)> along) {
  View view = x;
  Group open;
  for (int64_t axis : axes)
    llvm::append_range(open, view.axes[axis]);
  open = filtered(open, [&](int64_t factor) { return countsRepeats || x.varies(factor); });
  auto isOpen = [&](int64_t factor) { return llvm::is_contained(open, factor); };
  auto isDone = [&](const Group &group) { return !group.empty() && llvm::all_of(group, isOpen); };
  while (!open.empty()) {
    Layout own = view.layoutWith(open);
    Layout layout = splitBy(own, isOpen);
    // The sources of a mask are much smaller than it is, and so are their copies.
    bool fits = view.suits(layout) || (view.combine && layout.size() == 3);
    if (!fits && view.suits(own) && llvm::any_of(own, isDone)) {
      layout = own;
    } else if (!fits || std::ssize(layout) > largestLevelRank) {
      Group kept = without(flattened(own), open);
      Group dynamic = filtered(kept, [&](int64_t factor) { return view.isDynamic(factor); });
      layout = view.sizeOf(open).constant() ? Layout{kept, open}
                                            : Layout{dynamic, open, without(kept, dynamic)};
    }
    Wire wire = view.in(layout);
    for (auto [axis, group] : llvm::enumerate(layout))
      if (isDone(group)) {
        wire = along(wire, static_cast<int64_t>(axis));
        open = without(open, std::exchange(group, {}));
      }
    view = view.heldIn(wire, layout);
  }
  for (int64_t axis : axes)
    view.axes[axis].clear();
  return view;
}

std::optional<View> alongAxes(View x, ArrayRef<int64_t> axes,
                              function_ref<Wire(const Wire &, ArrayRef<int64_t>)> change) {
  Group needed;
  for (int64_t axis : axes)
    llvm::append_range(needed, x.axes[axis]);
  Layout layout = x.layoutWith(needed);
  int64_t position = 0;
  for (int64_t axis : axes)
    if (!x.axes[axis].empty())
      layout = isolating(layout, x.axes[axis], position);
  Sizes positions;
  for (int64_t axis : axes) {
    position = 0;
    while (position < std::ssize(layout) &&
           (layout[position] != x.axes[axis] || llvm::is_contained(positions, position)))
      ++position;
    if (position == std::ssize(layout))
      layout.emplace_back();
    positions.push_back(position);
  }
  if (!x.suits(layout))
    return std::nullopt;
  Wire wire = change(x.in(layout), positions);
  for (auto [axis, place] : llvm::zip_equal(axes, positions))
    resizeAxis(x, axis, layout, wire, place);
  return x.heldIn(wire, layout);
}

View concat(ArrayRef<View> given, int64_t axis) {
  SmallVector<View, 3> parts(given);
  align(parts, axesBut(given.front(), axis));
  View lead = *llvm::max_element(parts, [](const View &a, const View &b) {
    return std::pair(weightOf(a), flattened(a.layout()).size()) <
           std::pair(weightOf(b), flattened(b.layout()).size());
  });
  Group others = filtered(without(flattened(lead.axes), lead.axes[axis]), [&](int64_t factor) {
    return llvm::any_of(parts, [&](const View &part) { return part.varies(factor); });
  });
  int64_t position = 0;
  Layout layout =
      isolating(lead.layoutWith(flattened({others, lead.axes[axis]})), lead.axes[axis], position);
  auto layoutFor = [&](const View &part) {
    Layout own = layout;
    own[position] = part.axes[axis];
    return own;
  };
  Wires wires;
  if (llvm::all_of(parts, [&](const View &part) { return part.suits(layoutFor(part)); })) {
    for (const View &part : parts)
      wires.push_back(part.in(layoutFor(part)));
    Wire whole = concat(wires, position);
    resizeAxis(lead, axis, layout, whole, position);
    return lead.heldIn(whole, layout);
  }

  Dim total = 0;
  for (const View &part : parts) {
    wires.push_back(part.in({flattened({part.axes[axis], others})}));
    total = total + part.sizeOf(part.axes[axis]);
  }
  lead.axes[axis] = {lead.addFactor(total)};
  return lead.heldIn(concat(wires, 0), {flattened({lead.axes[axis], others})});
}

View gather(const View &x, const View &indices, int64_t axis) {
  View result = x;
  int64_t offset = std::ssize(x.sizes);
  auto moved = [&](Group group) {
    for (int64_t &factor : group)
      factor += offset;
    return group;
  };
  llvm::append_range(result.sizes, indices.sizes);
  Layout inserted = llvm::map_to_vector<4>(indices.axes, moved);
  result.axes.insert(result.axes.erase(result.axes.begin() + axis), inserted.begin(),
                     inserted.end());
  const Group &picked = x.axes[axis];
  if (llvm::none_of(picked, [&](int64_t factor) { return x.varies(factor); }))
    return result;

  Group stored = flattened(x.layout());
  Group outer(stored.begin(),
              llvm::find_if(stored, [&](int64_t f) { return llvm::is_contained(picked, f); }));
  Group inner = without(without(stored, outer), picked);
  Group places = flattened(indices.layout());
  // A bias for each pair of positions keeps both as axes.
  if (indices.combine && places.size() == 2 && indices.suits({{places[0]}, {places[1]}}) &&
      x.sizeOf(stored).constant().value_or(INT64_MAX) <= largestRepeatedTable) {
    Group rest = without(stored, picked);
    Wire tables = broadcast(x.in({{}, picked, rest}), 0, indices.sizes[places[0]]);
    return result.heldIn(gather(tables, indices.in({{places[0]}, {places[1]}})),
                         {moved({places[0]}), moved({places[1]}), rest});
  }

  Wire row = cast(indices.in({{}, places}), DType::I32);
  if (x.suits({outer, picked, inner}))
    return result.heldIn(gather(x.in({outer, picked, inner}), broadcast(row, 0, x.sizeOf(outer))),
                         {outer, moved(places), inner});

  Code &code = *row.code;
  while (!x.sizeOf(inner).constant()) {
    outer.push_back(inner.front());
    inner.erase(inner.begin());
  }
  Dim count = x.sizeOf(outer);
  Wire starts = reshape(code.iota(count), {count, 1}) *
                reshape(cast(code.valueOf(x.sizeOf(picked)), DType::I32), {1, 1});
  return result.heldIn(gather(x.in({{}, flattened({outer, picked}), inner}),
                              reshape(starts + row, {1, count * row.shape[1]})),
                       {{}, flattened({outer, moved(places)}), inner});
}

View scatter(const View &target, int64_t axis, const View &rows, const View &updates) {
  View both[] = {target, updates};
  align(both, axesBut(target, axis));
  Group rest = without(flattened(both[0].axes), both[0].axes[axis]);
  Layout layout = {{}, both[0].axes[axis], rest};
  return both[0].heldIn(scatter(both[0].in(layout), rows.in({{}, flattened(rows.axes)}),
                                both[1].in({{}, both[1].axes[axis], rest})),
                        layout);
}

} // namespace tenon::tosa
