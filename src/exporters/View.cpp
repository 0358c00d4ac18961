#include "exporters/View.h"

namespace tenon::exporters {

SmallVector<std::pair<size_t, size_t>> commonCuts(ArrayRef<Dim> from, ArrayRef<Dim> to,
                                                  const Facts &facts) {
  auto areEqual = [&](ArrayRef<Dim> a, ArrayRef<Dim> b) {
    return product(a) == product(b) || facts.simplify(product(a) - product(b)) == 0;
  };
  SmallVector<std::pair<size_t, size_t>> cuts;
  size_t taken = 0;
  for (size_t given = 1; given < from.size(); ++given)
    for (size_t end = taken + 1; end < to.size(); ++end)
      // Equal fronts say nothing of the rest where they are 0.
      if (areEqual(from.take_front(given), to.take_front(end)) &&
          areEqual(from.drop_front(given), to.drop_front(end))) {
        cuts.emplace_back(given, taken = end);
        break;
      }
  cuts.emplace_back(from.size(), to.size());
  return cuts;
}

} // namespace tenon::exporters
