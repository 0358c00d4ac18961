#pragma once

#include "Manifest.h"

namespace tenon::runtime {

/// The tensors that a session keeps. The entries of a model share those that have one name.
class StateTable {
public:
  struct Tensor {
    /// The first argument that stands for it, or else a result.
    const Manifest::Port *port;
    /// The axis that calls append to.
    std::optional<int64_t> appendAxis;
    /// Whether calls also drop positions from the start of that axis.
    bool slides = false;
    /// `appendAxis` or, in a cache that calls replace, the one axis that starts empty.
    std::optional<int64_t> lengthAxis;
    /// Whether a call changes it other than by appending, so that truncation cannot undo a call.
    bool isRecurrent = false;
    /// Whether an entry reads it and cannot give it its first value.
    bool needsMaking = false;
    /// One row of the batch takes `batchFactor` neighbouring positions of `batchAxis`.
    std::optional<int64_t> batchAxis;
    int64_t batchFactor = 1;
  };

  /// `manifest` must outlive this.
  explicit StateTable(const Manifest &manifest);

  size_t positionOf(const Manifest::Port &port) const;

  std::vector<Tensor> tensors;

private:
  Tensor &add(const Manifest::Port &port);
};

} // namespace tenon::runtime
