#pragma once

#include "Manifest.h"

#include <deque>
#include <span>

namespace tenon::runtime {

/// A model's ports as the C API shows them, and the checks that compiled code relies on.
class Signature {
public:
  /// `manifest` must outlive this.
  explicit Signature(const Manifest &manifest);
  Signature(const Signature &) = delete;
  Signature &operator=(const Signature &) = delete;

  /// Fails with a message for the user unless `tensors` fit the inputs.
  void check(std::span<const TenonTensor> tensors) const;

  std::vector<TenonPort> inputs, outputs;

private:
  struct Axis {
    size_t input;
    int64_t axis;
  };

  TenonPort describe(const Manifest::Port &port);

  std::deque<std::vector<TenonDim>> shapes;
  /// The first axis with some name, and a later one.
  std::vector<std::pair<Axis, Axis>> equalAxes;
};

} // namespace tenon::runtime
