/// The interned nodes behind `Dim`. Only this folder uses them.

#pragma once

#include "dim/Dim.h"

namespace tenon {

struct DimNode {
  Dim::Kind kind = Dim::Kind::Sum;
  std::string name;
  SmallVector<Dim, 0> operands;
  SmallVector<Term, 0> terms;
  int64_t offset = 0;

  // Derived from the above on interning.
  SmallVector<Dim, 0> symbols;
  int64_t complexity = 0;
};

/// The sum of `terms`, in any order, and `offset`. A term without factors is a constant.
Dim makeSum(SmallVector<Term> terms, int64_t offset);
/// The atom as it is: the caller has put the operands in normal form.
Dim makeAtom(Dim::Kind kind, ArrayRef<Dim> operands);

/// Sorts, and removes repeats.
void sortUnique(llvm::SmallVectorImpl<Dim> &dims);

int64_t checkedAdd(int64_t a, int64_t b);
int64_t checkedMultiply(int64_t a, int64_t b);
/// Gives 0 for a divisor of 0.
int64_t checkedFloorDivide(int64_t a, int64_t b);

} // namespace tenon
