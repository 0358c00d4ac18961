#include "interpreter/Frame.h"

namespace tenon {
namespace {

std::string located(mlir::Operation *op, StringRef message) {
  std::string node = describe(op->getLoc());
  return node.empty() ? message.str() : tenon::format("{0}: {1}", node, message);
}

} // namespace

int64_t Frame::numberOf(Dim dim) const {
  return tenon::evaluate(dim, [&](Dim symbol) {
    auto entry = symbols.find(symbol);
    if (entry == symbols.end())
      fail<InternalError>("the symbol {0} has no definition", symbol);
    return entry->second;
  });
}

Sizes Frame::numbersOf(ArrayRef<Dim> dims) const {
  Sizes numbers;
  for (Dim dim : dims)
    numbers.push_back(numberOf(dim));
  return numbers;
}

Sizes Frame::sizesOf(mlir::Value value) const {
  Sizes sizes = numbersOf(shapeOf(value));
  if (llvm::any_of(sizes, [](int64_t size) { return size < 0; }))
    fail<InternalError>("the shape {0} is {1}", bracketed(shapeOf(value)), bracketed(sizes));
  return sizes;
}

void Frame::checkShape(mlir::Value value, const Array &array) const {
  Sizes sizes = sizesOf(value);
  if (array.shape() != ArrayRef(sizes))
    fail<InternalError>("a tensor has the shape {0}, but its type says {1} = {2}",
                        bracketed(array.shape()), bracketed(shapeOf(value)), bracketed(sizes));
}

void Frame::bindInputs(mlir::Block &entry, ArrayRef<Array> inputs, ArrayRef<std::string> names) {
  auto expect = [&](bool fits, size_t position) {
    mlir::Value argument = entry.getArgument(position);
    const Array &input = inputs[position];
    if (!fits)
      fail("the input {0} must be {1}{2}, and is {3}{4}", names[position], dtypeOf(argument),
           bracketed(shapeOf(argument)), input.dtype(), bracketed(input.shape()));
  };
  for (auto [position, argument, input] : llvm::enumerate(entry.getArguments(), inputs)) {
    expect(input.dtype() == dtypeOf(argument) && input.rank() == typeOf(argument).getRank(),
           position);
    for (auto [dim, size] : llvm::zip_equal(shapeOf(argument), input.shape()))
      if (dim.isSymbol())
        symbols.try_emplace(dim, size);
  }
  for (auto [position, argument, input] : llvm::enumerate(entry.getArguments(), inputs))
    expect(input.shape() == ArrayRef<int64_t>(numbersOf(shapeOf(argument))), position);
}

Frame::Arrays Frame::operandsOf(mlir::Operation *op) const {
  Arrays operands;
  for (mlir::Value operand : tensorsIn(op->getOperands())) {
    auto entry = values.find(operand);
    if (entry == values.end())
      fail<InternalError>("an operand of {0} is not defined before it",
                          op->getName().getStringRef());
    operands.push_back(entry->second);
  }
  return operands;
}

void Frame::define(mlir::ValueRange tensors, ArrayRef<Array> arrays) {
  if (tensors.size() != arrays.size())
    fail<InternalError>("{0} tensors are given for {1} values", arrays.size(), tensors.size());
  for (auto [value, array] : llvm::zip_equal(tensors, arrays)) {
    checkShape(value, array);
    if (array.dtype() != dtypeOf(value))
      fail<InternalError>("a tensor is {0}, but its type says {1}", array.dtype(), dtypeOf(value));
    values[value] = array;
  }
}

void Frame::step(mlir::Operation *op) {
  try {
    define(tensorsIn(op->getResults()), evaluate(op, operandsOf(op)));
  } catch (const Error &error) {
    // An op inside has named its own node.
    if (op->getNumRegions() != 0)
      throw;
    throw Error(located(op, error.what()));
  } catch (const InternalError &error) {
    throw InternalError(
        located(op, tenon::format("in {0}: {1}", op->getName().getStringRef(), error.what())));
  }
  if (auto entry = releases.find(op); entry != releases.end())
    for (mlir::Value value : entry->second)
      values.erase(value);
}

void Frame::planReleases(mlir::Block &block) {
  // Scalars are not worth the time.
  if (!planned.insert(&block).second || isInScalarBody(&block.front()))
    return;
  DenseMap<mlir::Value, mlir::Operation *> lastUsers;
  for (mlir::Operation &op : block) {
    for (mlir::Value result : op.getResults())
      lastUsers[result] = &op;
    op.walk([&](mlir::Operation *user) {
      for (mlir::Value operand : user->getOperands())
        if (operand.getParentBlock() == &block)
          lastUsers[operand] = &op;
    });
  }
  for (auto [value, user] : lastUsers)
    releases[user].push_back(value);
}

Frame::Arrays Frame::run(mlir::Region &region, ArrayRef<Array> arguments) {
  mlir::Block &block = region.front();
  planReleases(block);
  define(tensorsIn(block.getArguments()), arguments);
  for (mlir::Operation &op : block.without_terminator())
    step(&op);
  Arrays results = operandsOf(&block.back());
  if (auto entry = releases.find(&block.back()); entry != releases.end())
    for (mlir::Value value : entry->second)
      values.erase(value);
  return results;
}

} // namespace tenon
