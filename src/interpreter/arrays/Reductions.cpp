#include "interpreter/arrays/Arrays.h"
#include "interpreter/arrays/Elements.h"
#include "interpreter/arrays/Indexing.h"

#include <numeric>

namespace tenon::arrays {
namespace {

template <typename T> T combine(Function function, T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (function) {
  case Function::Add:
    return static_cast<Wrapping>(a) + static_cast<Wrapping>(b);
  case Function::Mul:
    return static_cast<Wrapping>(a) * static_cast<Wrapping>(b);
  case Function::Min:
    return smallerOf(a, b);
  case Function::Max:
    return largerOf(a, b);
  default:
    fail<InternalError>("{0} is not a reduction", infoOf(function).name);
  }
}

/// Accumulates in `T`, which holds the dtype `wide`.
template <typename T> Array reduceIn(DType wide, Function function, const Array &x, Numbers axes) {
  Sizes shape(x.shape());
  for (int64_t axis : axes)
    shape[axis] = 1;
  Sizes strides = stridesOf(shape);
  for (int64_t axis : axes)
    strides[axis] = 0;

  Array terms = convert(x, wide);
  Array result = copy(broadcast(convert(identityOf(function, x.dtype()), wide), shape));
  int64_t next = 0;
  forEachIndex(x.shape(), [&](Numbers index) {
    int64_t offset = offsetOf(index, strides);
    result.set(offset, combine(function, result.get<T>(offset), terms.get<T>(next++)));
  });
  return convert(result, x.dtype());
}

} // namespace

Array reduce(Function function, const Array &x, Numbers axes) {
  if (isFloat(x.dtype()))
    return reduceIn<double>(DType::F64, function, x, axes);
  if (isSigned(x.dtype()))
    return reduceIn<int64_t>(DType::I64, function, x, axes);
  return reduceIn<uint64_t>(DType::U64, function, x, axes);
}

Array argsort(const Array &keys, int64_t count) {
  int64_t length = keys.shape().back();
  if (count > length)
    fail<InternalError>("cannot keep {0} of {1} keys", count, length);
  Sizes shape(keys.shape());
  shape.back() = count;
  Array result = Array::zeros(DType::I64, shape);
  if (result.count() == 0)
    return result;

  std::vector<int64_t> order(length);
  for (int64_t row : llvm::seq(keys.count() / length)) {
    auto key = [&](int64_t at) { return std::pair(keys.get<int64_t>(row * length + at), at); };
    std::iota(order.begin(), order.end(), 0);
    llvm::sort(order, [&](int64_t a, int64_t b) { return key(a) < key(b); });
    for (int64_t place : llvm::seq(count))
      result.set(row * count + place, order[place]);
  }
  return result;
}

} // namespace tenon::arrays
