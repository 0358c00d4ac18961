#include "frontend/scopes/Scopes.h"

#include "core/builder/Draft.h"

namespace tenon {

bool isVisible(Dim dim) { return Builder::current().isVisible(dim); }

void rehearse(function_ref<void()> build, function_ref<void()> review) {
  Draft draft(IfOp::getOperationName(), {}, {});
  {
    Builder::Scope scope(Builder::current(), draft.block());
    build();
  }
  review();
}

Dims indexAfterReshape(Index index, ArrayRef<Dim> from, ArrayRef<Dim> to) {
  return reshapeIndex(index, from, to);
}

} // namespace tenon
