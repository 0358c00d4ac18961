#include "exporters/tosa/layout/View.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace tenon::tosa {
namespace {

std::optional<Dim> exactQuotient(Dim a, Dim b) {
  auto [quotient, remainder] = dividePolynomials(a, b);
  return remainder == 0 ? std::optional(quotient) : std::nullopt;
}

void forEachGroup(View &view, function_ref<void(Group &)> change) {
  llvm::for_each(view.axes, change);
  for (Source &source : view.sources)
    llvm::for_each(source.layout, change);
}

/// Returns the new inner factor.
int64_t split(View &view, int64_t factor, Dim outer, Dim inner) {
  int64_t added = view.addFactor(inner);
  view.sizes[factor] = outer;
  forEachGroup(view, [&](Group &group) {
    if (auto *place = llvm::find(group, factor); place != group.end())
      group.insert(place + 1, added);
  });
  return added;
}

void remove(View &view, int64_t factor) {
  forEachGroup(view, [&](Group &group) { llvm::erase(group, factor); });
}

void merge(View &view, int64_t outer, int64_t inner) {
  auto isReady = [&](const Source &source) {
    return llvm::all_of(source.layout, [&](const Group &group) {
      const auto *first = llvm::find(group, outer), *second = llvm::find(group, inner);
      return second == group.end() ? first == second : first + 1 == second;
    });
  };
  if (!llvm::all_of(view.sources, isReady)) {
    Group all = flattened(view.axes);
    llvm::erase_if(all, [&](int64_t f) { return f != outer && f != inner && !view.varies(f); });
    view = view.heldIn(view.in({all}), {all});
  }
  view.sizes[outer] = view.sizes[outer] * view.sizes[inner];
  remove(view, inner);
}

/// Gives `factor` another expression for its size. A wire then shows any that became constant.
void rename(View &view, int64_t factor, Dim size) {
  if (view.isDynamic(factor))
    view.sizes[factor] = size;
  for (auto &[wire, layout] : view.sources)
    for (auto [axis, group] : llvm::enumerate(layout)) {
      if (wire.shape[axis].constant())
        continue;
      if (Dim whole = view.sizeOf(group); whole.constant())
        wire = slice(wire, static_cast<int64_t>(axis), 0, whole);
      else
        wire.shape[axis] = whole;
    }
  if (view.sizes[factor] == 1)
    remove(view, factor);
}

/// Splits and merges `factors`, which follow each other in `view`, until they can be grouped into
/// `sizes`. Returns those groups.
Layout regroup(View &view, Group factors, ArrayRef<Dim> sizes) {
  Layout groups(sizes.size());
  for (size_t axis : llvm::seq(sizes.size()))
    for (Dim wanted = sizes[axis]; wanted != 1 && !factors.empty();) {
      int64_t next = factors.front();
      Dim rest = wanted * product(sizes.drop_front(axis + 1));
      if (std::optional<Dim> left = exactQuotient(wanted, view.sizes[next])) {
        groups[axis].push_back(next);
        factors.erase(factors.begin());
        wanted = *left;
      } else if (std::optional<Dim> inner = exactQuotient(view.sizes[next], wanted)) {
        groups[axis].push_back(next);
        factors.front() = split(view, next, std::exchange(wanted, 1), *inner);
      } else if (rest == wanted && view.sizeOf(factors).constant()) {
        llvm::append_range(groups[axis], std::exchange(factors, {}));
      } else if (factors.size() > 1) {
        merge(view, next, factors[1]);
        factors.erase(factors.begin() + 1);
      } else if (view.isDynamic(next)) {
        rename(view, next, rest);
      } else {
        view.sizes[next] = rest;
      }
    }
  for (int64_t unit : factors)
    rename(view, unit, 1);
  return groups;
}

/// Numbers the factors of the axes `first` from 0, and the others after them.
void renumber(View &view, ArrayRef<int64_t> first) {
  Group order;
  for (int64_t axis : first)
    llvm::append_range(order, view.axes[axis]);
  for (int64_t factor : flattened(view.axes))
    if (!llvm::is_contained(order, factor))
      order.push_back(factor);
  view.sizes = llvm::map_to_vector<4>(order, [&](int64_t factor) { return view.sizes[factor]; });
  forEachGroup(view, [&](Group &group) {
    for (int64_t &factor : group)
      factor = llvm::find(order, factor) - order.begin();
  });
}

Group newGroup(View &view, Dim size) { return size == 1 ? Group() : Group{view.addFactor(size)}; }

} // namespace

Group flattened(const Layout &layout) {
  Group all;
  for (const Group &group : layout)
    llvm::append_range(all, group);
  return all;
}

Layout splitBy(const Layout &layout, function_ref<int64_t(int64_t)> kind) {
  Layout finer;
  for (const Group &group : layout) {
    finer.emplace_back();
    for (int64_t factor : group) {
      if (!finer.back().empty() && kind(finer.back().back()) != kind(factor))
        finer.emplace_back();
      finer.back().push_back(factor);
    }
  }
  return finer;
}

View View::of(const Wire &wire) {
  View view;
  for (Dim size : wire.shape)
    view.axes.push_back(newGroup(view, size));
  if (!wire.code->uniformValue(wire))
    return view.heldIn(wire, view.axes);
  Wire scalar = wire.code->filled({}, Array(*wire.code->elementsOf(wire)));
  scalar.range = wire.range;
  return view.heldIn(scalar, {});
}

Dim View::sizeOf(const Group &group) const {
  Dim size = 1;
  for (int64_t factor : group)
    size = size * sizes[factor];
  return size;
}

Dims View::shapeOf(const Layout &layout) const {
  return llvm::map_to_vector<4>(layout, [&](const Group &group) { return sizeOf(group); });
}

bool View::varies(int64_t factor) const {
  return llvm::any_of(sources, [&](const Source &source) {
    return llvm::is_contained(flattened(source.layout), factor);
  });
}

Layout View::layout() const {
  if (!combine)
    return sources.front().layout;
  Group all = flattened(axes);
  llvm::erase_if(all, [&](int64_t factor) { return !varies(factor); });
  Layout apart = splitBy({all}, [](int64_t factor) { return factor; });
  if (apart.size() > 3)
    return {all};
  apart.insert(apart.begin(), 3 - apart.size(), Group());
  return apart;
}

Layout View::layoutWith(const Group &factors) const {
  Layout result = layout();
  for (int64_t factor : factors) {
    if (varies(factor))
      continue;
    // A tensor with two dynamic dims cannot change its rank.
    auto *free = llvm::find(result, Group());
    if (free != result.end() && countDynamic(shapeOf(result)) > 1)
      *free = {factor};
    else
      result.push_back({factor});
  }
  return result;
}

int64_t View::addFactor(Dim size) {
  sizes.push_back(size);
  return std::ssize(sizes) - 1;
}

View View::reshaped(ArrayRef<Dim> shape) const {
  View view = *this;
  Layout groups = regroup(view, flattened(axes), shape);
  view.axes = groups;
  return view;
}

View View::refined(ArrayRef<Dim> shape) const {
  View view = *this;
  for (auto [axis, size] : llvm::enumerate(shape))
    regroup(view, view.axes[axis], size);
  return view;
}

View View::transposed(ArrayRef<int64_t> permutation) const {
  View view = *this;
  view.axes = mlir::applyPermutation(ArrayRef(axes), permutation);
  return view;
}

View View::broadcasted(ArrayRef<Dim> shape) const {
  View view = *this;
  view.axes.insert(view.axes.begin(), shape.size() - axes.size(), Group());
  for (auto [group, size] : llvm::zip_equal(view.axes, shape))
    if (group.empty())
      group = newGroup(view, size);
  return view.refined(shape);
}

void align(llvm::MutableArrayRef<View> views, ArrayRef<int64_t> axes) {
  for (int64_t axis : axes) {
    auto factorsOf = [&](const View &view) {
      return llvm::map_to_vector<4>(view.axes[axis], [&](int64_t f) { return view.sizes[f]; });
    };
    Dims common = factorsOf(views.front());
    for (const View &view : views)
      if (countDynamic(common) > 0 && countDynamic(factorsOf(view)) == 0)
        common = factorsOf(view);
    // The first round finds the finest factors, and the second gives them to all.
    for (int round = 0; round < 2; ++round)
      for (View &view : views) {
        regroup(view, view.axes[axis], common);
        common = factorsOf(view);
      }
  }
  for (View &view : views)
    renumber(view, axes);
}

} // namespace tenon::tosa
