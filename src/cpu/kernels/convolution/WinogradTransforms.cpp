#include "cpu/kernels/convolution/WinogradTransforms.h"

#include "cpu/kernels/gemm/Macrokernel.h"

#include "llvm/IR/Module.h"

namespace tenon::cpu {
namespace {

/// A patch may have this many times the sum of squares of a witness. An outlier then has at most
/// 128 times its norm, and the error that it spreads stays near 2^-15 of the results around it.
constexpr double largestEnergyRatio = 1 << 14;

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

Val inputOf(Val patch, Val position) {
  Code &code = patch.code();
  return code.load(code.getPtrTy(), code.at(patch, code.getPtrTy(), position));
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

void callInputTransform(EmitContext &context, int64_t tile, Val patch, ArrayRef<Val> witnesses,
                        Val channels, Val points, Val stride, Val isUsable) {
  auto emitBody = [&](Code &code, ArrayRef<Val> own) {
    int64_t lanes = context.target.floatsInRegister;
    Val zero = code.zeros(lanes);
    auto forEachChannel = [&](ArrayRef<Val> start, function_ref<Vals(Val, ArrayRef<Val>)> step) {
      return code.loop(code.word(0), own[1], lanes, start, step);
    };
    // Two sums of squares, so that neither waits for the one before.
    Vals energy = forEachChannel({zero, zero}, [&](Val channel, ArrayRef<Val> before) {
      Vals after(before);
      transformSquare(
          Transforms(tile).input,
          [&](int64_t input) {
            Val x =
                code.load(zero.type(), code.atFloat(inputOf(own[0], code.word(input)), channel));
            Val &sum = after[input / (tile + 2) % 2];
            sum = fma(x, x, sum);
            return x;
          },
          [&](int64_t point, Val value) {
            code.store(value, code.atFloat(own[2], own[3] * point + channel));
          });
      return after;
    });
    Val total = sumLanes(energy[0] + energy[1]);
    Val usable = total < INFINITY;
    ArrayRef<Val> runs = own.drop_front(5);
    auto addSquares = [&](Val channel, ArrayRef<Val> before) {
      Vals after(before);
      for (auto [sum, run] : llvm::zip_equal(after, runs)) {
        Val x = code.load(zero.type(), code.atFloat(run, channel));
        sum = fma(x, x, sum);
      }
      return after;
    };
    for (Val squares : forEachChannel(Vals(runs.size(), zero), addSquares))
      usable = usable & (total <= sumLanes(squares) * largestEnergyRatio);
    code.store(code.val(code.CreateZExt(usable, code.getInt8Ty())), own[4]);
  };
  Vals arguments = {patch, channels, points, stride, isUsable};
  for (Val witness : witnesses)
    arguments.push_back(inputOf(patch, witness));
  context.callShared(format("winograd.{0}.input", tile), arguments, emitBody);
}

void callOutputTransform(EmitContext &context, int64_t tile, Val points, Val stride, Val columns,
                         Val results) {
  auto emitBody = [&](Code &code, ArrayRef<Val> own) {
    int64_t lanes = context.target.floatsInRegister;
    code.loop(code.word(0), own[2], lanes, [&](Val column) {
      transformSquare(
          Transforms(tile).output,
          [&](int64_t point) {
            return code.load(llvm::FixedVectorType::get(code.getFloatTy(), lanes),
                             code.atFloat(own[0], own[1] * point + column));
          },
          [&](int64_t result, Val value) {
            code.store(value, code.atFloat(own[3], column + result * mostBlockColumns));
          });
    });
  };
  context.callShared(format("winograd.{0}.output", tile), {points, stride, columns, results},
                     emitBody);
}

void callDirectTile(EmitContext &context, int64_t tile, Val patch, Val planes, Val channels,
                    Val panels, Val columns, Val results) {
  auto emitBody = [&](Code &code, ArrayRef<Val> own) {
    Val patch = own[0], channels = own[1], panels = own[2], columns = own[3], results = own[4];
    Val taps = own[5] * 9;
    Val zero = code.zeros(panelWidth);
    // One row of the tile, for one panel of filters.
    auto addTap = [&](Val column, Val y, Val tap, ArrayRef<Val> start) {
      Vals digits = digitsOf(tap, {own[5], code.word(3), code.word(3)});
      Vals runs = llvm::map_to_vector<4>(llvm::seq(tile), [&](int64_t x) {
        return inputOf(patch,
                       (digits[0] * (tile + 2) + y + digits[1]) * (tile + 2) + digits[2] + x);
      });
      Val lines = code.atFloat(panels, (column * taps + tap * panelWidth) * channels);
      return code.loop(code.word(0), channels, 1, start, [&](Val channel, ArrayRef<Val> before) {
        Val line = code.load(zero.type(), code.atFloat(lines, channel * panelWidth));
        Vals after(before);
        for (auto [sum, run] : llvm::zip_equal(after, runs))
          sum = fma(line, code.load(code.getFloatTy(), code.atFloat(run, channel)), sum);
        return after;
      });
    };
    code.loop(code.word(0), columns, panelWidth, [&](Val column) {
      code.loop(code.word(0), code.word(tile), 1, [&](Val y) {
        Vals sums =
            code.loop(code.word(0), taps, 1, Vals(tile, zero),
                      [&](Val tap, ArrayRef<Val> start) { return addTap(column, y, tap, start); });
        for (auto [x, sum] : llvm::enumerate(sums))
          code.store(sum, code.atFloat(results, (y * tile + x) * mostBlockColumns + column));
      });
    });
  };
  context.callShared(format("winograd.{0}.direct", tile),
                     {patch, channels, panels, columns, results, planes}, emitBody);
}

} // namespace tenon::cpu
