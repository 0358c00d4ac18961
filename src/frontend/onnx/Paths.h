/// Rank is static, yet a dim may decide it. A rule then asks about the dim, and the importer builds
/// the node once for each answer, as a path of its own.

#pragma once

#include "core/Tensor.h"

namespace tenon::onnx {

/// Tells the importer to try the node again where the two dims are equal, and where they are not.
struct Undecided : std::exception {
  Undecided(Dim left, Dim right) : left(left), right(right) {}

  Dim left;
  Dim right;
};

/// Whether the dims are equal on the path that is being built.
bool equalOnPath(Dim left, Dim right);
/// The value of `dim` on the path that is being built, which is required to be from 0 to `most`.
int64_t valueOnPath(Dim dim, int64_t most);
/// `list` as a vector of constant length, with at most `most` entries. An absent one stays absent.
Tensor listOnPath(Tensor list, int64_t most);
/// `list` as a vector that is required to have `count` entries, which a message calls `what`.
Tensor listOf(Tensor list, Dim count, StringRef what);

} // namespace tenon::onnx
