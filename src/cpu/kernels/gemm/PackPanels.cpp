#include "cpu/kernels/gemm/PackPanels.h"

namespace tenon::cpu {

/// Transposes a square of vectors. Each round swaps the corners of blocks twice as large as before,
/// so that only the last rounds cross a register's 128-bit parts, which is slow.
static Vals transposed(Vals rows) {
  Code &code = rows.front().code();
  int size = static_cast<int>(rows.size());
  for (int block = 1; block < size; block *= 2) {
    Vals next;
    for (int row : llvm::seq(size)) {
      auto lanes = llvm::map_to_vector(llvm::seq(size), [&](int lane) {
        return (lane & block ? size : 0) + (lane & ~block) + (row & block);
      });
      next.push_back(
          code.val(code.CreateShuffleVector(rows[row & ~block], rows[row | block], lanes)));
    }
    rows = next;
  }
  return rows;
}

void packPanels(BodyEmitter &body, LoadOp element, const IndexRange &depth,
                const IndexRange &columns, Val panels, Val panelStride) {
  Code &code = panels.code();
  auto read = [&] {
    body.emitOp(element);
    return body.valueOf(element).spread(panelWidth);
  };
  auto write = [&](Val values, Val k, Val column) {
    Val offset =
        quotient(column - columns.begin, panelWidth) * panelStride + (k - depth.begin) * panelWidth;
    code.store(values, code.atFloat(panels, offset));
  };
  auto forEachVector = [&](const IndexRange &range, function_ref<void(Val)> visit) {
    body.vectorLoop(range.index, range.begin, range.end, range.extent, panelWidth, {},
                    [&](Val start, ArrayRef<Val>) {
                      visit(start);
                      return Vals();
                    });
  };

  if (!hasStridedLoad(element, columns.index, body.known()) ||
      hasStridedLoad(element, depth.index, body.known()))
    return code.loop(depth.begin, depth.end, 1, [&](Val k) {
      body.setSymbol(depth.index, k);
      forEachVector(columns, [&](Val column) { write(read(), k, column); });
    });

  // Each column is a run, as in the keys of attention: read along it, and transpose in registers.
  code.loop(columns.begin, columns.end, panelWidth, [&](Val column) {
    forEachVector(depth, [&](Val k) {
      Vals runs;
      for (int64_t offset : llvm::seq(panelWidth)) {
        body.setSymbol(columns.index, atMost(column + offset, columns.end - 1));
        runs.push_back(read());
      }
      for (auto [offset, values] : llvm::enumerate(transposed(runs)))
        write(values, k + offset, column);
    });
  });
}

} // namespace tenon::cpu
