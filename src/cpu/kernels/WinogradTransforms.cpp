#include "cpu/kernels/WinogradTransforms.h"

#include "cpu/kernels/Tile.h"
#include "cpu/passes/Passes.h"

#include "llvm/IR/Module.h"

namespace tenon::cpu {
namespace {

using Row = SmallVector<double>;
using Matrix = SmallVector<Row>;

/// The coefficients of the polynomial with these roots, lowest first, as `count` numbers.
Row polynomialWith(ArrayRef<double> roots, size_t count) {
  Row coefficients(count, 0);
  coefficients[0] = 1;
  for (double root : roots)
    for (size_t power = count; power-- > 0;)
      coefficients[power] = (power > 0 ? coefficients[power - 1] : 0) - root * coefficients[power];
  return coefficients;
}

/// Toom and Cook's matrices for one axis: polynomials are multiplied at these places and infinity.
struct Transforms {
  explicit Transforms(int64_t tile) : output(tile) {
    // With 5/8 and 3/2 in place of the usual 1 and 2, the powers stay near 1 and errors are
    // smaller.
    Row places = tile == 2 ? Row{0, 1, -1} : Row{0, 0.625, -0.625, 1.5, -1.5};
    for (double place : places) {
      Row others = places;
      llvm::erase(others, place);
      double scale = 1;
      for (double other : others)
        scale /= place - other;
      input.push_back(polynomialWith(others, tile + 2));
      weights.push_back({scale, scale * place, scale * place * place});
      for (auto [power, row] : llvm::enumerate(output))
        row.push_back(std::pow(place, power));
    }
    input.push_back(polynomialWith(places, tile + 2));
    weights.push_back({0, 0, 1});
    for (Row &row : output)
      row.push_back(&row == &output.back() ? 1 : 0);
  }

  Matrix input, weights, output;
};

/// From the last term, whose factor is mostly 1.
Val combine(const Row &factors, function_ref<Val(size_t)> term) {
  Val sum;
  for (size_t position = factors.size(); position-- > 0;)
    if (double factor = factors[position]; factor != 0)
      sum = sum ? fma(term(position), factor, sum) : term(position) * factor;
  return sum;
}

/// Applies `matrix` along both axes of a square.
void transformSquare(const Matrix &matrix, function_ref<Val(int64_t)> read,
                     function_ref<void(int64_t, Val)> write) {
  int64_t side = std::ssize(matrix.front());
  SmallVector<Vals> half(matrix.size());
  for (int64_t x : llvm::seq(side)) {
    Vals column =
        llvm::map_to_vector<4>(llvm::seq(side), [&](int64_t y) { return read(y * side + x); });
    for (auto [row, factors] : llvm::zip_equal(half, matrix))
      row.push_back(combine(factors, [&](size_t y) { return column[y]; }));
  }
  int64_t position = 0;
  for (const Vals &row : half)
    for (const Row &factors : matrix)
      write(position++, combine(factors, [&](size_t x) { return row[x]; }));
}

/// Calls the function `name`, which all kernels share. It runs `step` for each register's worth of
/// `count` floats, with its own values of `operands`.
void callLoop(Workshop &workshop, StringRef name, Val count, ArrayRef<Val> operands,
              function_ref<void(Val, llvm::Type *, ArrayRef<Val>)> step) {
  Vals arguments(operands);
  arguments.push_back(count);
  workshop.callShared(name, arguments, [&](Code &code, ArrayRef<Val> own) {
    int64_t lanes = workshop.target.floatsInRegister;
    code.loop(code.word(0), own.back(), lanes, [&](Val start) {
      step(start, llvm::FixedVectorType::get(code.getFloatTy(), lanes), own);
    });
  });
}

} // namespace

Array transformWeights(const Array &panels, int64_t channels, int64_t tile) {
  Matrix matrix = Transforms(tile).weights;
  int64_t run = channels * panelWidth;
  int64_t count = panels.count() / (9 * run);
  Array points = Array::zeros(DType::F32, {(tile + 2) * (tile + 2), count, run});
  std::vector<double> half(3 * run);
  for (int64_t panel : llvm::seq(count)) {
    int64_t point = 0;
    for (const Row &down : matrix) {
      for (int64_t index : llvm::seq(3 * run)) {
        auto tap = [&](int64_t y) { return panels.get<float>((panel * 9 + y * 3) * run + index); };
        half[index] = down[0] * tap(0) + down[1] * tap(1) + down[2] * tap(2);
      }
      for (const Row &across : matrix) {
        int64_t start = (point++ * count + panel) * run;
        for (int64_t index : llvm::seq(run))
          points.set(start + index,
                     static_cast<float>(across[0] * half[index] + across[1] * half[run + index] +
                                        across[2] * half[2 * run + index]));
      }
    }
  }
  return points;
}

void callInputTransform(Workshop &workshop, int64_t tile, Val patch, Val channels, Val points,
                        Val stride) {
  auto step = [&](Val channel, llvm::Type *vector, ArrayRef<Val> own) {
    Code &code = channel.code();
    transformSquare(
        Transforms(tile).input,
        [&](int64_t input) {
          Val run = code.load(code.getPtrTy(), code.at(own[0], code.getPtrTy(), code.word(input)));
          return code.load(vector, code.atFloat(run, channel));
        },
        [&](int64_t point, Val value) {
          code.store(value, code.atFloat(own[1], own[2] * point + channel));
        });
  };
  callLoop(workshop, format("winograd.{0}.input", tile), channels, {patch, points, stride}, step);
}

void callOutputTransform(Workshop &workshop, int64_t tile, Val points, Val stride, Val columns,
                         Val results) {
  auto step = [&](Val column, llvm::Type *vector, ArrayRef<Val> own) {
    Code &code = column.code();
    transformSquare(
        Transforms(tile).output,
        [&](int64_t point) {
          return code.load(vector, code.atFloat(own[0], own[1] * point + column));
        },
        [&](int64_t result, Val value) {
          code.store(value, code.atFloat(own[2], column + result * blockColumns));
        });
  };
  callLoop(workshop, format("winograd.{0}.output", tile), columns, {points, stride, results}, step);
}

} // namespace tenon::cpu
