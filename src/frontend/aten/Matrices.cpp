#include "frontend/aten/Matrices.h"

#include "frontend/ops/Shapes.h"

namespace tenon::aten {

Tensor doublesAt(const Call &call, size_t position) {
  check(isFloat(call[position].dtype()), "it needs floats");
  return convert(call[position], DType::F64);
}

Rule rounded(std::function<Tensors(const Call &)> compute) {
  auto build = [=](const Call &call) -> Values {
    return llvm::map_to_vector<4>(compute(call), [&](Tensor result) {
      return isFloat(result.dtype()) ? convert(result, call[0].dtype()) : result;
    });
  };
  return {build, Strides::Unknown};
}

Tensor firstFault(Tensor flags) {
  Tensor first = reduce(Function::Min, where(flags, iota(flags.dim(-1)) + 1, largestSize), -1);
  return squeeze(convert(where(first < largestSize, first, 0), DType::I32), -1);
}

void requireNoFault(Tensor faults, StringRef fault) {
  require(le(bind(reduce(Function::Max, flatten(faults), 0)), 0), "a matrix is {}", fault);
}

void addChecked(Rules &rules, StringRef name, size_t checkPosition, StringRef fault,
                Tensors (*compute)(const Call &)) {
  rules.add(name, rounded([=](const Call &call) -> Tensors {
              Tensors results = compute(call);
              requireNoFault(results.pop_back_val(), fault);
              return results;
            }));
  rules.add(format("{0}_ex", name), rounded([=](const Call &call) {
              Tensors results = compute(call);
              if (call.flag(checkPosition))
                requireNoFault(results.back(), fault);
              return results;
            }));
}

Tensor omitted() { return full(Dim(0), 0, DType::F64); }

} // namespace tenon::aten
