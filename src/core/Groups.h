/// Products in which each run of rows has a matrix of its own, as in a mixture of experts.
///
/// `ends` is an `I64` vector that says where the run of each group ends. The caller sees to it that
/// its entries never decrease, and lie between 0 and the length of the axis that they divide.

#pragma once

#include "core/Tensor.h"

namespace tenon {

struct Run {
  Dim group;
  Dim start;
  Dim length;
};

/// Replaces `initial` by `step(previous, run)` for each run that is not empty. It is one loop,
/// however many groups there are.
Tensor forEachRun(Tensor ends, Tensor initial, function_ref<Tensor(Tensor, const Run &)> step);

/// `[m, k] x [groups, k, n]`, as `[m, n]`. Rows after the last run give zeros.
Tensor groupedMatmul(Tensor rows, Tensor matrices, Tensor ends);

struct Grouping {
  /// The items, sorted by their groups.
  Tensor order;
  /// Where each item is in that order.
  Tensor places;
  Tensor ends;
};

/// `ids` is an `I64` vector with the group of each item, from 0 to `groups - 1`.
Grouping sortIntoGroups(Tensor ids, Dim groups);

} // namespace tenon
