#include "cpu/kernels/gemm/PackPanels.h"

#include "cpu/codegen/Conversions.h"
#include "cpu/codegen/Transposes.h"

namespace tenon::cpu {

void copyMatrix(BodyEmitter &body, StoredFactor factor, const IndexRange &rows,
                const IndexRange &columns, function_ref<Val(Val, Val)> placeOf) {
  Code &code = rows.begin.code();
  auto widened = [&](LoadOp load) {
    body.emitOp(load);
    return emitConvert(body.valueOf(load), dtypeOf(load), DType::F32).spread(panelWidth);
  };
  auto read = [&] {
    return factor.scale ? widened(factor.element) * widened(factor.scale) : widened(factor.element);
  };
  auto write = [&](Val values, Val row, Val column) {
    code.store(values, placeOf(row - rows.begin, column - columns.begin));
  };
  auto forEachVector = [&](const IndexRange &range, function_ref<void(Val)> visit) {
    body.vectorLoop(range.index, range.begin, range.end, range.extent, panelWidth, {},
                    [&](Val start, ArrayRef<Val>) {
                      visit(start);
                      return Vals();
                    });
  };
  auto isRun = [&](const IndexRange &range) {
    return isDense(body.resolve(factor.element.getAddress()), range.index, body.known());
  };
  if (isRun(columns) || !isRun(rows))
    return code.loop(rows.begin, rows.end, 1, [&](Val row) {
      body.setSymbol(rows.index, row);
      forEachVector(columns, [&](Val column) { write(read(), row, column); });
    });

  // Each column is a run: read along it, and transpose in registers.
  code.loop(columns.begin, columns.end, panelWidth, [&](Val column) {
    forEachVector(rows, [&](Val row) {
      auto readColumn = [&](Val number) {
        body.setSymbol(columns.index, number);
        return read();
      };
      auto readAll = [&] {
        return llvm::map_to_vector<4>(llvm::seq(panelWidth),
                                      [&](int64_t offset) { return readColumn(column + offset); });
      };
      // Past the last column, that one is repeated.
      auto readSome = [&] {
        return collectRows(column, column + panelWidth, code.zeros(panelWidth).type(),
                           [&](Val number) { return readColumn(atMost(number, columns.end - 1)); });
      };
      Vals runs = code.choose(column + panelWidth <= columns.end, readAll, readSome);
      for (auto [offset, values] : llvm::enumerate(transposeSquare(runs)))
        write(values, row + offset, column);
    });
  });
}

void packPanels(BodyEmitter &body, StoredFactor factor, const IndexRange &depth,
                const IndexRange &columns, Val panels, Val panelStride) {
  copyMatrix(body, factor, depth, columns, [&](Val k, Val column) {
    return panels.code().atFloat(panels,
                                 quotient(column, panelWidth) * panelStride + k * panelWidth);
  });
}

} // namespace tenon::cpu
