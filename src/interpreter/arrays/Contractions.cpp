#include "interpreter/arrays/Arrays.h"
#include "interpreter/arrays/Elements.h"
#include "interpreter/arrays/Indexing.h"

namespace tenon::arrays {
namespace {

/// Two operands and their sums of products, in a type that is more exact or that wraps.
template <typename T> class Products {
public:
  Products(const Array &a, const Array &b, Numbers shape)
      : a(convert(a, wide)), b(convert(b, wide)), sums(Array::zeros(wide, shape)),
        dtype(a.dtype()) {}

  T left(int64_t index) const { return a.get<T>(index); }
  /// Adds `factor` times `count` elements of the right operand to as many sums.
  void addRow(int64_t firstSum, T factor, int64_t firstRight, int64_t count) {
    T *row = reinterpret_cast<T *>(sums.mutableData()) + firstSum;
    const char *right = b.data();
    for (int64_t column = 0; column < count; ++column)
      row[column] += factor * readElement<T>(right, firstRight + column);
  }
  /// Sets `count` sums to the products of `depth` elements of the left operand with as many rows of
  /// the right one. The sums stay in registers.
  template <int64_t count>
  void sumColumns(int64_t firstSum, int64_t firstLeft, int64_t firstRight, int64_t depth,
                  int64_t rowLength) {
    std::array<T, count> own{};
    const char *factors = a.data(), *right = b.data();
    for (int64_t k = 0; k < depth; ++k) {
      T factor = readElement<T>(factors, firstLeft + k);
#pragma GCC unroll 8
      for (int64_t column = 0; column < count; ++column)
        own[column] += factor * readElement<T>(right, firstRight + k * rowLength + column);
    }
    llvm::copy(own, reinterpret_cast<T *>(sums.mutableData()) + firstSum);
  }
  Array result() const { return convert(sums, dtype); }

private:
  static constexpr DType wide = std::is_integral_v<T> ? DType::U64 : DType::F64;
  Array a, b, sums;
  DType dtype;
};

template <typename T> Array matmulIn(const Array &left, const Array &right, Numbers shape) {
  int64_t rows = shape.end()[-2], columns = shape.back(), depth = left.shape().back();
  Products<T> products(left, right, shape);
  // A cache line of each row of the right operand serves all the rows of the left.
  constexpr int64_t line = 8;
  for (int64_t column = 0; column < columns; column += columns - column < line ? 1 : line)
    for (int64_t row : llvm::seq(countOf(shape.drop_back()))) {
      int64_t first = (right.rank() == 2 ? 0 : row / rows) * depth * columns + column;
      if (columns - column < line)
        products.template sumColumns<1>(row * columns + column, row * depth, first, depth, columns);
      else
        products.template sumColumns<line>(row * columns + column, row * depth, first, depth,
                                           columns);
    }
  return products.result();
}

template <typename T>
Array convolutionIn(const Array &x, const Array &weights, const Sliding &sliding, Numbers shape) {
  int64_t filters = shape.back(), groupFilters = filters / sliding.groups;
  int64_t channels = x.shape().back(), groupChannels = channels / sliding.groups;
  Sizes inputStrides = stridesOf(x.shape());
  Sizes weightStrides = stridesOf(weights.shape());
  Sizes resultStrides = stridesOf(shape);
  Products<T> products(x, weights, shape);

  forEachIndex(shape.drop_back(), [&](Numbers position) {
    forEachIndex(weights.shape().drop_back(2), [&](Numbers tap) {
      Sizes source{position[0]};
      bool isInside = true;
      for (size_t axis = 0; axis < tap.size(); ++axis) {
        source.push_back(position[axis + 1] * sliding.strides[axis] +
                         tap[axis] * sliding.dilations[axis] - sliding.low[axis]);
        isInside &= source.back() >= 0 && source.back() < x.shape()[axis + 1];
      }
      int64_t firstSum = offsetOf(position, resultStrides);
      int64_t firstWeight = offsetOf(tap, weightStrides);
      int64_t pixel = isInside ? offsetOf(source, inputStrides) : 0;
      for (int64_t channel : llvm::seq(channels)) {
        int64_t filter = channel / groupChannels * groupFilters;
        products.addRow(firstSum + filter, isInside ? products.left(pixel + channel) : 0,
                        firstWeight + channel % groupChannels * filters + filter, groupFilters);
      }
    });
  });
  return products.result();
}

} // namespace

Array matmul(const Array &left, const Array &right) {
  if (left.shape().back() != right.shape().end()[-2] ||
      (right.rank() != 2 && left.shape().drop_back(2) != right.shape().drop_back(2)))
    fail<InternalError>("cannot multiply {0} by {1}", bracketed(left.shape()),
                        bracketed(right.shape()));
  Sizes shape(left.shape());
  shape.back() = right.shape().back();
  return isFloat(left.dtype()) ? matmulIn<double>(left, right, shape)
                               : matmulIn<uint64_t>(left, right, shape);
}

Array convolution(const Array &x, const Array &weights, const Sliding &sliding, Numbers positions) {
  int64_t filters = weights.shape().back();
  if (x.shape().back() != weights.shape().end()[-2] * sliding.groups || filters % sliding.groups)
    fail<InternalError>("cannot convolve {0} with {1} in {2} groups", bracketed(x.shape()),
                        bracketed(weights.shape()), sliding.groups);
  Sizes shape{x.shape()[0]};
  llvm::append_range(shape, positions);
  shape.push_back(filters);
  return isFloat(x.dtype()) ? convolutionIn<double>(x, weights, sliding, shape)
                            : convolutionIn<uint64_t>(x, weights, sliding, shape);
}

} // namespace tenon::arrays
