#pragma once

#include "core/Tensor.h"

namespace tenon {

/// A list of tensors of one dtype. While its length and the positions used are constants it exists
/// only on import. Otherwise it is packed into tensors, and a read takes items of one rank only.
class Sequence {
public:
  /// For each axis, the dim that all items have there, if there is one.
  using CommonShape = SmallVector<std::optional<Dim>, 4>;

  struct Packed {
    /// The elements of each item in turn, as a vector.
    Tensor elements;
    /// How many elements each item has.
    Tensor counts;
    /// The shape of each item in turn, as a vector.
    Tensor shapes;
    Tensor ranks;
    /// Has the rank that reads require. Absent if no item has been seen.
    std::optional<CommonShape> common;
    /// The `elements` of the loop's argument or model's input that this comes from, if any. It may
    /// hold items that `common` has not seen, so reads do not rely on those dims.
    Tensor origin;

    Tensors tensors() const { return {elements, counts, shapes, ranks}; }
    /// Takes what `tensors` gives from the front of `list`.
    static Packed takeFrom(ArrayRef<Tensor> &list) {
      return {list.consume_front(), list.consume_front(), list.consume_front(),
              list.consume_front()};
    }
  };

  Sequence(DType dtype, ArrayRef<Tensor> items);
  explicit Sequence(Packed packed) : type(packed.elements.dtype()), packed(std::move(packed)) {}
  /// A sequence that a caller has packed. Its tensors are checked against each other.
  static Sequence fromCaller(Packed packed);
  /// The consecutive pieces of `x` along `axis`, whose sizes are in the vector `sizes`.
  static Sequence split(Tensor x, int64_t axis, Tensor sizes, bool keepAxis);

  DType dtype() const { return type; }
  Dim length() const;
  /// The items, unless it is packed.
  const Tensors *known() const { return packed ? nullptr : &items; }
  Packed pack() const;
  /// The same sequence, whose items are taken to have `rank` if nothing says otherwise.
  Sequence presuming(std::optional<int64_t> rank) const;

  // A negative position counts from the end. Positions are checked.
  Tensor at(Dim position) const;
  Sequence inserted(Dim position, Tensor item) const;
  Sequence erased(Dim position) const;

  /// The items concatenated along `axis`, or stacked along a new one.
  Tensor joined(int64_t axis, bool isNewAxis) const;

private:
  /// `position` counted from the start, which is required to be below `limit`.
  Dim locate(Dim position, Dim limit) const;

  DType type;
  Tensors items;
  std::optional<Packed> packed;
};

/// What two groups of items have in common. Where their ranks differ, it has that of `b`.
std::optional<Sequence::CommonShape> meet(const std::optional<Sequence::CommonShape> &a,
                                          const std::optional<Sequence::CommonShape> &b);

} // namespace tenon
