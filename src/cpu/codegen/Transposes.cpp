#include "cpu/codegen/Transposes.h"

namespace tenon::cpu {

/// Each round swaps the corners of blocks twice as large as before, so that only the last rounds
/// cross a register's 128-bit parts, which is slow.
Vals transposeSquare(Vals rows) {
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

Vals collectRows(Val begin, Val end, llvm::Type *type, function_ref<Val(Val)> row) {
  Code &code = begin.code();
  int64_t size = cast<llvm::FixedVectorType>(type)->getNumElements();
  Val square = code.stackArray(type, size);
  code.loop(begin, end, 1, [&](Val number) {
    code.store(row(number).spread(size), code.at(square, type, number - begin));
  });
  return llvm::map_to_vector<4>(llvm::seq(size), [&](int64_t number) {
    return code.val(code.CreateFreeze(code.load(type, code.at(square, type, code.word(number)))));
  });
}

} // namespace tenon::cpu
