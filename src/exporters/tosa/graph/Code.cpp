#include "exporters/tosa/graph/Code.h"

#include "core/builder/Carry.h"
#include "exporters/tosa/graph/Ops.h"
#include "interpreter/arrays/Arrays.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace tenon::tosa {
namespace {

Interval rangeOf(const Array &array) {
  Interval range = {Interval::infinity, -Interval::infinity};
  for (int64_t position : llvm::seq(array.count())) {
    int64_t value = array.integer(position);
    range = range.join(isUnsigned(array.dtype()) ? Interval::of(static_cast<uint64_t>(value))
                                                 : Interval::of(value));
  }
  return range;
}

/// `array` as TOSA holds it. Sets `range`, where that is worth reading the elements for.
Array stored(const Array &array, Interval &range) {
  bool isWide = isInteger(array.dtype()) && bytesOf(array.dtype()) >= 4;
  if (isWide || (isInteger(array.dtype()) && array.count() <= largestInline))
    range = rangeOf(array);
  if (isWide && bytesOf(array.dtype()) == 8 && fitsWord(range))
    return arrays::convert(array, DType::I32);
  return array.viewed(storageOf(array.dtype()), array.shape());
}

bool isUniform(const Array &array) {
  int64_t size = bytesOf(array.dtype());
  return std::memcmp(array.data(), array.data() + size, array.bytes() - size) == 0;
}

} // namespace

DType storageOf(DType dtype) {
  if (isFloat(dtype) || dtype == DType::Bool)
    return dtype;
  int64_t bytes = bytesOf(dtype);
  return bytes == 1 ? DType::I8 : bytes == 2 ? DType::I16 : bytes == 4 ? DType::I32 : DType::I64;
}

bool fitsWord(Interval range) { return range.low >= INT32_MIN && range.high <= INT32_MAX; }

int64_t countDynamic(ArrayRef<Dim> shape) {
  return llvm::count_if(shape, [](Dim dim) { return !dim.constant(); });
}

Code::Code(mlir::Block &entry, exporters::Types &types, const Facts &facts, Reporter &reporter)
    : builder(&entry, entry.end()), types(types), facts(facts), location(builder.getUnknownLoc()),
      reporter(reporter), scopes(1) {}

Wire Code::wireOf(mlir::Value value, ArrayRef<Dim> shape, DType dtype) {
  return {this, value, Dims(shape), dtype, {}};
}

mlir::Value Code::make(StringRef name, mlir::ValueRange operands, mlir::Type type,
                       Attributes attributes) {
  mlir::OperationState state(location, ("tosa." + name).str(), operands, type, attributes);
  std::vector<const void *> key = {
      state.name.getAsOpaquePointer(), type.getAsOpaquePointer(),
      state.attributes.getDictionary(builder.getContext()).getAsOpaquePointer()};
  for (mlir::Value operand : operands)
    key.push_back(operand.getAsOpaquePointer());
  for (const auto &scope : scopes)
    if (auto found = scope.find(key); found != scope.end())
      return found->second;
  return scopes.back()[key] = builder.create(state)->getResult(0);
}

Wire Code::op(StringRef name, mlir::ValueRange operands, ArrayRef<Dim> shape, DType dtype,
              Attributes attributes) {
  mlir::Type type = exporters::tensorType(shape, types.element(dtype));
  return wireOf(make(name, operands, type, attributes), shape, dtype);
}

mlir::Value Code::shape(ArrayRef<int64_t> values) {
  auto type = mlir::OpaqueType::get(builder.getStringAttr("tosa"),
                                    tenon::format("shape<{0}>", values.size()));
  return make("const_shape", {}, type, {{"values", builder.getIndexTensorAttr(values)}});
}

mlir::NamedAttribute Code::numbers(StringRef name, ArrayRef<int64_t> values) {
  return {name, builder.getDenseI64ArrayAttr(values)};
}

mlir::NamedAttribute Code::keyword(StringRef name, StringRef kind, StringRef value) {
  return {name, mlir::OpaqueAttr::get(builder.getStringAttr("tosa"),
                                      format("{0}<{1}>", kind, value), builder.getNoneType())};
}

Wire Code::constant(const Array &array, StringRef name) {
  if (array.count() == 0)
    refuse("TOSA has no empty tensors");
  Dims shape(array.shape().begin(), array.shape().end());
  bool isResource = !name.empty() && array.count() > largestInline;
  if (!isResource && isUniform(array))
    return filled(shape, arrays::load(array, Sizes(array.rank(), 0)));
  // Readers do not agree on how a resource packs `i1`.
  if (isResource && array.dtype() == DType::Bool)
    return cast(constant(array.viewed(DType::U8, array.shape()), name), DType::Bool);

  Interval range;
  Array held = stored(array, range);
  mlir::TypedAttr values;
  if (isResource) {
    // The same bytes may be read under several shapes, and are stored once.
    mlir::TypedAttr &known = resources[{name.str(), held.dtype()}];
    values = known = known ? known : types.resource(held, name);
  } else if (held.dtype() == DType::Bool) {
    values = types.dense(held);
  } else {
    values = mlir::DenseElementsAttr::getFromRawBuffer(
        exporters::tensorType(shape, types.element(held.dtype())),
        ArrayRef(held.data(), held.bytes()));
  }
  ArrayRef<int64_t> sizes = llvm::cast<mlir::ShapedType>(values.getType()).getShape();
  Wire result =
      op("const", {}, Dims(sizes.begin(), sizes.end()), held.dtype(), {{"values", values}});
  result.range = range;
  if (!isResource)
    arrays[values] = held;
  return reshape(result, shape);
}

Wire Code::filled(ArrayRef<Dim> shape, const Array &scalar) {
  Interval range;
  Array held = stored(scalar, range);
  auto values = mlir::DenseElementsAttr::get(
      exporters::tensorType(shape, types.element(held.dtype())), types.scalar(held));
  Wire result = op("const", {}, shape, held.dtype(), {{"values", values}});
  result.range = range;
  arrays[values] = held.viewed(held.dtype(), {});
  return result;
}

Wire Code::filled(ArrayRef<Dim> shape, double value, DType dtype) {
  return cast(filled(shape, Array::ofReals(dtype, {}, value)), dtype);
}

const Array *Code::elementsOf(const Wire &x) const {
  mlir::Operation *source = x.value.getDefiningOp();
  auto found = source ? arrays.find(source->getAttr("values")) : arrays.end();
  return found == arrays.end() ? nullptr : &found->second;
}

std::optional<double> Code::uniformValue(const Wire &x) const {
  const Array *array = elementsOf(x);
  return array && array->count() == 1 ? std::optional(array->real(0)) : std::nullopt;
}

void Code::within(mlir::Region &region, function_ref<void(mlir::Block &)> fill) {
  mlir::OpBuilder::InsertionGuard guard(builder);
  mlir::Location outer = location;
  scopes.emplace_back();
  fill(*builder.createBlock(&region));
  scopes.pop_back();
  location = outer;
}

void Code::finish(ArrayRef<Wire> results) {
  auto values = llvm::map_to_vector(results, std::mem_fn(&Wire::value));
  auto function = llvm::cast<mlir::func::FuncOp>(builder.getBlock()->getParentOp());
  mlir::func::ReturnOp::create(builder, location, values);
  function.setType(builder.getFunctionType(function.getArgumentTypes(), mlir::ValueRange(values)));
}

void Code::refuse(StringRef reason) const {
  std::string node = describe(location);
  fail("{0}{1}{2}", node, node.empty() ? "" : ": ", reason);
}

void Code::noteRepeats(Dim count) {
  if (!std::exchange(hasNotedRepeats, true))
    reporter.warn(format("{0}: TOSA cannot reshape to two dynamic dims, so the module gathers from "
                         "`{1}` copies of the tensor; to avoid them, fix a dim with --shape",
                         describe(location), count));
}

} // namespace tenon::tosa
