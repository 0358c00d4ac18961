#include "exporters/tosa/preparation/Resizes.h"

#include "core/builder/Builder.h"
#include "transforms/Constants.h"
#include "transforms/Weights.h"

#include <map>
#include <numeric>

namespace tenon::tosa {
namespace {

using mlir::Value;
using Line = Resize::Line;

/// Along `axis`, each output is the input at one of `indices`, or a weighted sum of a row of them.
struct Tables {
  Value input;
  int64_t axis;
  Value indices;
  Value weights;
};

std::optional<Tables> matchWeightedSum(GenerateOp op) {
  auto fold = yieldedBy(op.getBody()).front().getDefiningOp<FoldOp>();
  if (!fold || fold.getExtents().front() != 2 || fold.getNumResults() != 1 ||
      tensorOf(fold.getInitial().front()).uniformValue() != 0)
    return std::nullopt;
  auto sum = yieldedBy(fold.getBody()).front().getDefiningOp<MapOp>();
  auto term = sum && sum.getFunction() == Function::Add &&
                      sum.getOperand(0) == fold.getBody().getArgument(0)
                  ? sum.getOperand(1).getDefiningOp<MapOp>()
                  : MapOp();
  auto binds = fold.getBody().getOps<BindOp>();
  if (!term || term.getFunction() != Function::Mul || !llvm::hasSingleElement(binds))
    return std::nullopt;
  BindOp bind = *binds.begin();
  auto weight = term.getOperand(0).getDefiningOp<LoadOp>();
  auto element = term.getOperand(1).getDefiningOp<LoadOp>();
  auto place = bind.getInput().getDefiningOp<LoadOp>();
  if (!weight || !element || !place || element.getIndex().size() != shapeOf(op).size())
    return std::nullopt;

  Dims position;
  for (auto [symbol, size] : llvm::zip_equal(symbolsIn(op.getBody().getArguments()), shapeOf(op)))
    position.push_back(size == 1 ? 0 : symbol);
  int64_t axis = llvm::find(element.getIndex(), symbolOf(bind)) - element.getIndex().begin();
  if (axis == std::ssize(position))
    return std::nullopt;
  Dims entry = {std::exchange(position[axis], symbolOf(bind)),
                symbolOf(fold.getBody().getArguments().back())};
  Dims shape(shapeOf(element.getInput())), table = {shapeOf(op)[axis], 2};
  shape[axis] = table.front();
  bool fits =
      element.getIndex() == ArrayRef(position) && shapeOf(op) == ArrayRef(shape) &&
      llvm::all_of(ArrayRef{weight, place}, [&](LoadOp load) {
        return load.getIndex() == ArrayRef(entry) && shapeOf(load.getInput()) == ArrayRef(table);
      });
  return fits ? std::optional(Tables{element.getInput(), axis, place.getInput(), weight.getInput()})
              : std::nullopt;
}

/// Whether `line` gives what the tables do, on an axis of `length`.
bool agrees(const Line &line, int64_t length, const Array &indices, const Array *weights) {
  // The tables were rounded to f32.
  constexpr double tolerance = 1e-6;
  auto inside = [&](int64_t index) { return std::clamp<int64_t>(index, 0, length - 1); };
  return llvm::all_of(llvm::seq(line.size), [&](int64_t output) {
    int64_t position = output * line.denominator + line.offset;
    int64_t below = llvm::divideFloorSigned(position, line.numerator);
    double fraction = double(position - below * line.numerator) / double(line.numerator);
    if (!weights)
      return indices.integer(output) == inside(below + (fraction >= 0.5));
    std::map<int64_t, double> excess;
    for (int64_t tap : {0, 1}) {
      excess[indices.integer(2 * output + tap)] += weights->real(2 * output + tap);
      excess[inside(below + tap)] -= tap == 0 ? 1 - fraction : fraction;
    }
    return llvm::all_of(excess, [](auto entry) { return std::abs(entry.second) < tolerance; });
  });
}

struct Step {
  Value input;
  int64_t axis;
  bool isLinear;
  Line line;
};

std::optional<Step> matchStep(mlir::Operation *op) {
  std::optional<Tables> tables;
  if (auto lookup = dyn_cast_or_null<GatherOp>(op);
      lookup && shapeOf(lookup.getIndices()).size() == 1)
    tables = {lookup.getInput(), static_cast<int64_t>(lookup.getAxis()), lookup.getIndices(), {}};
  else if (auto generator = dyn_cast_or_null<GenerateOp>(op))
    tables = matchWeightedSum(generator);
  if (!tables || !isConstantTensor(tables->indices) ||
      (tables->weights && !isConstantTensor(tables->weights)))
    return std::nullopt;
  ArrayRef<Dim> shape = shapeOf(tables->input);
  DType dtype = dtypeOf(tables->input);
  if (!(isFloat(dtype) || (dtype == DType::I8 && !tables->weights)) ||
      !(product(shape.drop_front(tables->axis)).constant() > 0))
    return std::nullopt;

  Array indices = evaluateWeight(tables->indices);
  Array weights = tables->weights ? evaluateWeight(tables->weights) : Array();
  int64_t length = shape[tables->axis].offset(), size = indices.shape().front();
  // The sides of the image are aligned, or else the centres of its corner pixels.
  for (int64_t inset : llvm::seq(std::min<int64_t>({length, size, 2}))) {
    int64_t common = std::gcd(size - inset, length - inset);
    Line line{2 * (size - inset) / common, 2 * (length - inset) / common, 0, size};
    for (line.offset = -line.numerator; line.offset < line.denominator; ++line.offset)
      if (line.isAllowed(length) &&
          agrees(line, length, indices, tables->weights ? &weights : nullptr))
        return Step{tables->input, tables->axis, bool(tables->weights), line};
  }
  return std::nullopt;
}

bool arePaired(const std::optional<Step> &first, const std::optional<Step> &second) {
  return first && second && second->input.hasOneUse() && first->isLinear == second->isLinear &&
         std::abs(first->axis - second->axis) == 1;
}

} // namespace

bool Line::isAllowed(int64_t length) const {
  // The specification's limits, and that of its level 8K on the scale.
  return numerator <= 1 << 11 && denominator < 16 * numerator && numerator <= 256 * denominator &&
         std::max(length, size) < 1 << 14 && offset >= -numerator && offset < 16 * numerator &&
         border(length) >= -16 * numerator && border(length) < numerator;
}

Tensor asResize(mlir::Operation *op) {
  std::optional<Step> last = matchStep(op);
  std::optional<Step> first = last ? matchStep(last->input.getDefiningOp()) : std::nullopt;
  if (!arePaired(first, last))
    return {};
  SmallVector<int64_t> numbers = {std::min(first->axis, last->axis), last->isLinear};
  for (const Step &step :
       {first->axis < last->axis ? *first : *last, first->axis < last->axis ? *last : *first})
    numbers.append({step.line.numerator, step.line.denominator, step.line.offset, step.line.size});
  Builder &builder = Builder::current();
  return tensorOf(builder
                      .insert(resizeName, first->input, op->getResultTypes(),
                              builder.attribute("numbers", ArrayRef(numbers)))
                      ->getResult(0));
}

std::pair<int64_t, Resize> resizeOf(mlir::Operation *op) {
  ArrayRef<int64_t> n = op->getAttrOfType<mlir::DenseI64ArrayAttr>("numbers");
  return {n[0], {n[1] != 0, {Line{n[2], n[3], n[4], n[5]}, Line{n[6], n[7], n[8], n[9]}}}};
}

} // namespace tenon::tosa
