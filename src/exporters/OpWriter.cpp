#include "exporters/OpWriter.h"

namespace tenon::exporters {

OpWriter::OpWriter(mlir::Block &entry)
    : OpBuilder(&entry, entry.end()), location(getUnknownLoc()), entry(entry) {}

mlir::Operation *OpWriter::op(StringRef name, ValueRange operands, mlir::TypeRange results,
                              Attributes attributes, int regions) {
  mlir::OperationState state(location, name, operands, results, attributes);
  for (; regions > 0; --regions)
    state.addRegion();
  return create(state);
}

void OpWriter::fill(mlir::Region &region, mlir::TypeRange arguments, StringRef terminator,
                    Body body) {
  InsertionGuard guard(*this);
  mlir::Location outer = location;
  mlir::Block *block =
      createBlock(&region, {}, arguments, SmallVector<mlir::Location>(arguments.size(), location));
  op(terminator, body(block->getArguments()), {});
  location = outer;
}

OpWriter::InsertionGuard OpWriter::moveOutTo(mlir::Block *block) {
  InsertionGuard guard(*this);
  if (block != getBlock())
    setInsertionPoint(block->findAncestorOpInBlock(*getBlock()->getParentOp()));
  return guard;
}

mlir::Block *OpWriter::homeOf(ValueRange values) const {
  mlir::Block *block = getBlock();
  while (block != &entry &&
         llvm::none_of(values, [&](Value value) { return value.getParentBlock() == block; }))
    block = block->getParentOp()->getBlock();
  return block;
}

Value OpWriter::literal(StringRef name, mlir::TypedAttr attribute) {
  Value &known = literals[attribute];
  if (!known) {
    InsertionGuard guard(*this);
    lastLiteral ? setInsertionPointAfter(lastLiteral) : setInsertionPointToStart(&entry);
    lastLiteral = op(name, {}, attribute.getType(), {{"value", attribute}});
    lastLiteral->setLoc(getUnknownLoc());
    known = lastLiteral->getResult(0);
  }
  return known;
}

} // namespace tenon::exporters
