/// Slices, pads and concatenations. TOSA's own take only constant offsets, so the others gather.

#include "exporters/tosa/Lowering.h"

namespace tenon::tosa {

Wire Lowering::clamped(const Wire &positions, Dim size) {
  if (positions.range.low >= 0 && positions.range.high < facts.range(size).low)
    return positions;
  Wire last = reshape(cast(code.valueOf(size - 1), DType::I32), Dim(1));
  return elementwise("maximum", {elementwise("minimum", {positions, last}), 0});
}

Wire Lowering::positions(Dim count, Dim start, int64_t step) {
  if (count.constant() && start.constant()) {
    auto all = llvm::map_to_vector(llvm::seq(count.offset()),
                                   [&](int64_t index) { return start.offset() + index * step; });
    return code.constant(Array::ofIntegers(DType::I32, count.offset(), all));
  }
  Wire offsets = step == 1 ? code.iota(count) : code.iota(count) * step;
  return start == 0 ? offsets : offsets + reshape(cast(code.valueOf(start), DType::I32), Dim(1));
}

View Lowering::sliced(const View &x, int64_t axis, Dim start, Dim size, int64_t step) {
  Dim length = x.sizeOf(x.axes[axis]);
  if (size == length && (size == 1 || (start == 0 && step == 1)))
    return x;
  auto cut = [&](function_ref<Wire(const Wire &, int64_t)> change) {
    return alongAxes(x, axis, [&](const Wire &wire, auto at) { return change(wire, at.front()); });
  };
  std::optional<View> result;
  std::optional<int64_t> first = start.constant();
  std::optional<int64_t> after = facts.simplify(length - start - size).constant();
  if (llvm::none_of(x.axes[axis], [&](int64_t factor) { return x.varies(factor); })) {
    // The gather below makes no op.
  } else if (step == -1) {
    if ((result = cut([](const Wire &wire, int64_t at) { return reverse(wire, at); })))
      result = sliced(*result, axis, facts.simplify(length - 1 - start), size, 1);
  } else if (step == 1 && first >= 0 && (size.constant() || after == 0)) {
    result = cut([&](const Wire &wire, int64_t at) { return slice(wire, at, *first, size); });
  } else if (step == 1 && after >= 0 && (size.constant() || first >= 0)) {
    result = cut([&](const Wire &wire, int64_t at) {
      Wire kept = slice(reverse(wire, at), at, *after, size.constant() ? size : size + start);
      return slice(reverse(kept, at), at, size.constant() ? 0 : *first, size);
    });
  } else if (first && size.constant() && length.constant() >= size.offset() * step) {
    // Each element is the same one of a run of `step`.
    int64_t inside = std::max<int64_t>(*first + size.offset() * step - length.offset(), 0);
    View runs = sliced(x, axis, *first - inside, size * step, 1);
    Dims shape = runs.shapeOf(runs.axes), split = shape;
    split.insert(split.begin() + axis + 1, step);
    shape[axis] = split[axis] = size;
    result = sliced(runs.reshaped(split), axis + 1, inside, 1, 1).reshaped(shape);
  }
  return result ? *result
                : gather(x, View::of(clamped(positions(size, start, step), length)), axis);
}

void Lowering::lower(SliceOp op) {
  View view = viewOf(op.getInput());
  for (auto [axis, start, size, step] : llvm::enumerate(op.getStarts(), shapeOf(op), op.getSteps()))
    view = sliced(view, static_cast<int64_t>(axis), start, size, size == 1 ? 1 : step.offset());
  define(op, view);
}

void Lowering::lower(PadOp op) {
  View view = viewOf(op.getInput());
  View fill = viewOf(op.getValue());
  if (view.isEmpty())
    return define(op, fill.broadcasted(shapeOf(op)));

  // Crops come first, and leave the axes that grow by constants.
  Sizes axes, sides, open;
  Dims lows(op.getLow());
  for (auto [axis, low, size] : llvm::enumerate(lows, shapeOf(op))) {
    auto position = static_cast<int64_t>(axis);
    Dim length = shapeOf(op.getInput())[axis];
    std::optional<int64_t> high = facts.simplify(size - length - low).constant();
    if (low.constant() && high) {
      Dim start = std::max<int64_t>(-low.offset(), 0);
      Dim kept = length - start + std::min<int64_t>(*high, 0);
      if (!facts.proves(le(kept, 0))) {
        view = sliced(view, position, start, kept, 1);
        if ((low = low + start) != 0 || *high > 0) {
          axes.push_back(position);
          sides.append({low.offset(), std::max<int64_t>(*high, 0)});
        }
        continue;
      }
    }
    open.push_back(position);
  }
  auto padAll = [&](const Wire &wire, ArrayRef<int64_t> places) {
    Sizes padding(2 * wire.rank(), 0);
    for (auto [number, place] : llvm::enumerate(places))
      std::copy_n(&sides[2 * number], 2, &padding[2 * place]);
    return pad(wire, padding, fill.in({}));
  };
  if (std::optional<View> padded =
          !axes.empty() && uniformValue(fill) ? alongAxes(view, axes, padAll) : std::nullopt)
    view = *padded;
  else
    open.append(axes);

  for (int64_t axis : open) {
    Wire sources = positions(shapeOf(op)[axis], -lows[axis], 1);
    Wire inside = clamped(sources, view.sizeOf(view.axes[axis]));
    view = gather(view, View::of(inside), axis);
    Dims shape = view.shapeOf(view.axes), aligned(shape.size(), 1);
    aligned[axis] = shape[axis];
    View isKept = View::of(isEqual(sources, inside)).reshaped(aligned).broadcasted(shape);
    view = select(isKept, view, fill.broadcasted(shape));
  }
  define(op, view.refined(shapeOf(op)));
}

void Lowering::lower(ConcatOp op) {
  SmallVector<View, 3> parts;
  for (mlir::Value part : op.getParts())
    if (!viewOf(part).isEmpty())
      parts.push_back(viewOf(part));
  define(op, concat(parts, static_cast<int64_t>(op.getAxis())).refined(shapeOf(op)));
}

} // namespace tenon::tosa
