#include "debug/Origins.h"

#include "debug/Graph.h"

namespace tenon::debug {
namespace {

/// A dim where a value has it.
struct Place {
  Dim dim;
  mlir::Value value;
  std::optional<int64_t> axis;
};

class Tracer {
public:
  explicit Tracer(const Inferences &inferences) : inferences(inferences) {}

  SmallVector<Place> axesOf(mlir::Value value) const {
    Dims shape = inferences.lookup(value).shape;
    SmallVector<Place> places;
    for (auto [axis, dim] : llvm::enumerate(shape))
      places.push_back({dim, value, axis});
    return places;
  }

  SmallVector<Place> elementsOf(mlir::Value value) const {
    return llvm::map_to_vector(inferences.lookup(value).elements,
                               [&](Dim dim) { return Place{dim, value}; });
  }

  Origin trace(Place place) {
    int64_t steps = 0;
    while (std::optional<Place> earlier = sourceOf(place)) {
      place = *earlier;
      ++steps;
    }
    Origin origin{place.dim, place.value, place.axis, steps};
    if (shown.insert({place.value, place.dim}).second)
      for (const Place &part : partsOf(place))
        origin.parts.push_back(trace(part));
    return origin;
  }

private:
  /// The dims that the node of `place` can see: the elements of a list of sizes, and else shapes.
  SmallVector<Place> visibleTo(const Place &place) const {
    SmallVector<Place> places;
    if (mlir::Operation *node = place.value.getDefiningOp())
      for (mlir::Value read : readsOf(node)) {
        llvm::append_range(places, elementsOf(read));
        if (elementsOf(read).empty())
          llvm::append_range(places, axesOf(read));
      }
    return places;
  }

  /// Where the node has the dim from, if it only hands it on. Equal numbers may be chance, so the
  /// same axis, counted from the end, is preferred, and then an input's or a weight's.
  std::optional<Place> sourceOf(const Place &place) const {
    auto fromEnd = [&](const Place &each) {
      return each.axis ? std::ssize(axesOf(each.value)) - *each.axis : 0;
    };
    auto rank = [&](const Place &each) {
      mlir::Operation *maker = each.value.getDefiningOp();
      return std::pair(fromEnd(each) != fromEnd(place), maker && maker->getNumOperands() > 0);
    };
    auto equal = llvm::filter_to_vector(visibleTo(place),
                                        [&](const Place &each) { return each.dim == place.dim; });
    return equal.empty() ? std::nullopt : std::optional(std::ranges::min(equal, {}, rank));
  }

  /// Of an expression, the dims that share a symbol with it. Of a number, those that the node has
  /// used up.
  SmallVector<Place> partsOf(const Place &place) const {
    Dims kept = inferences.lookup(place.value).shape;
    DenseSet<Dim> seen;
    SmallVector<Place> parts;
    for (const Place &each : visibleTo(place)) {
      auto isShared = [&](Dim symbol) { return place.dim.mentions(symbol); };
      bool isUsed = each.dim.constant()
                        ? each.dim.offset() > 0 && !llvm::is_contained(kept, each.dim)
                        : llvm::any_of(each.dim.symbols(), isShared);
      if (isUsed && seen.insert(each.dim).second)
        parts.push_back(each);
    }
    return parts;
  }

  const Inferences &inferences;
  DenseSet<std::pair<mlir::Value, Dim>> shown;
};

} // namespace

std::vector<Origin> traceDims(mlir::Value value, const Inferences &inferences) {
  Tracer tracer(inferences);
  std::vector<Origin> origins;
  for (const Place &place : isTensor(value) ? tracer.axesOf(value) : tracer.elementsOf(value))
    origins.push_back(tracer.trace(place));
  return origins;
}

} // namespace tenon::debug
