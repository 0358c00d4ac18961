/// What the rules of `torch.linalg` share. They compute in f64, and round once.

#pragma once

#include "frontend/aten/Rules.h"

namespace tenon::aten {

/// An argument that must be floats, as f64.
Tensor doublesAt(const Call &call, size_t position);

/// The rule that gives the float results of `compute` the dtype of the first argument.
Rule rounded(std::function<Tensors(const Call &)> compute);

/// What PyTorch returns for a result that was not asked for.
Tensor omitted();

/// The number of the first true flag on the last axis, from 1, or else 0: LAPACK's `info`.
Tensor firstFault(Tensor flags);
/// Fails the call with "a matrix is `fault`" unless all of `faults` are 0.
void requireNoFault(Tensor faults, StringRef fault);

/// Adds `name`, and `name_ex`, which returns the faults and checks them if the flag at
/// `checkPosition` asks for that. `compute` gives the results, and then the faults.
void addChecked(Rules &rules, StringRef name, size_t checkPosition, StringRef fault,
                Tensors (*compute)(const Call &));

} // namespace tenon::aten
