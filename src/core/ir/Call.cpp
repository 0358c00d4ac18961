#include "core/ir/Call.h"

#include "core/ir/Rules.h"

#include "mlir/IR/Builders.h"

#include <numeric>

#define GET_OP_CLASSES
#include "core/ir/Call.cpp.inc"

namespace tenon {

mlir::LogicalResult CallOp::verify() {
  ArrayRef<int64_t> ranks = getRanks();
  int64_t dims = std::ssize(getDims());
  auto isRank = [&](int64_t rank) { return rank >= 0 && rank <= dims; };
  auto isDType = [](int64_t number) { return dtypeNumbered(number).has_value(); };
  return need(*this,
              {{getDtypes().size() == ranks.size() && getStarts().size() == ranks.size(),
                "a dtype, a start and a rank for each output"},
               {llvm::all_of(getDtypes(), isDType), "the numbers of dtypes"},
               {llvm::all_of(ranks, isRank) && std::reduce(ranks.begin(), ranks.end()) == dims,
                "as many dims as its ranks add up to"}});
}

mlir::LogicalResult KeptOp::verify() {
  auto standsAlone = [&](Dim symbol) {
    return findAxis(symbol, tensorsIn(getResults())).has_value();
  };
  return need(*this,
              {{getRoles().size() == tensorsIn(getOperands()).size(), "a role for each operand"},
               {llvm::all_of(symbolsIn(getResults()), standsAlone), "an axis for each symbol"}});
}

} // namespace tenon
