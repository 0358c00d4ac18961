/// Branches and loops over ATen values. They carry the storages that they write.

#pragma once

#include "frontend/aten/Value.h"

namespace tenon::aten {

/// The model raises an exception here. In a branch, that is an error only when the branch runs.
class Raised : public Error {
public:
  using Error::Error;
};

/// `truth` is 0 or 1. A branch may be built more than once.
Values branchOn(Dim truth, function_ref<Values()> then, function_ref<Values()> otherwise);

/// `body(step, carried)` gives whether to go on, and then the next values.
using LoopBody = function_ref<Values(Dim step, ArrayRef<Value> carried)>;
/// `prim.Loop`: takes at most `limit` steps, and none unless `starts` is 1.
Values loop(Dim limit, Dim starts, ArrayRef<Value> initial, LoopBody body);

} // namespace tenon::aten
