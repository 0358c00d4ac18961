#include "fusion/Rows.h"

#include "core/builder/Builder.h"
#include "fusion/Body.h"

namespace tenon {

bool isRowwise(GenerateOp kernel) {
  if (shapeOf(kernel).empty())
    return false;
  if (DotOp dot = dotOf(kernel))
    return isStridedGemm(dot);
  // Any other loop runs once for many rows, or once for each element.
  return llvm::all_of(loopDepthsIn(kernel), [&](auto placed) {
    return !hasLoop(placed.first) || placed.second + 1 == shapeOf(kernel).size();
  });
}

bool writesRowsInOrder(GenerateOp kernel) {
  Matrices matrices(kernel);
  Dim address = linearize(symbolsIn(kernel.getBody().getArguments()), shapeOf(kernel));
  return simplify(address - matrices.line() * matrices.columns - matrices.column) == 0;
}

bool readsOwnRow(LoadOp load, GenerateOp source, bool isLast) {
  auto reader = cast<GenerateOp>(kernelOf(load));
  if (DotOp dot = dotOf(reader); dot && (load == dot.getRight() || load == dot.getScale()))
    return false;
  Matrices written(source);
  Matrices read(reader, /*followsLeft=*/isLast);
  Dim column = simplify(load.getAddress() - read.line() * written.columns);
  return proves(eq(read.lines(), written.lines())) && proves(ge(column, 0)) &&
         proves(lt(column, written.columns));
}

Dim rowsInBatchOf(GenerateOp kernel) { return product(Matrices(kernel).rows.extents); }

} // namespace tenon
