#include "core/ir/Blame.h"

#include "core/ir/Dialect.h"

namespace tenon {

// The text is a copy, because it is read after the location's context is gone.
static thread_local const void *blamedLocation = nullptr;
static thread_local std::string blamedText;

void blame(mlir::Location node) {
  if (std::exchange(blamedLocation, node.getAsOpaquePointer()) != node.getAsOpaquePointer())
    blamedText = describe(node);
}

void blameNothing() {
  blamedLocation = nullptr;
  blamedText.clear();
}

StringRef blamedNode() { return blamedText; }

} // namespace tenon
