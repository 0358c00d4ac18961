/// Facts about dims, and dims from data.

#include "core/builder/Builder.h"

namespace tenon {

Message::Message(StringRef pattern, ArrayRef<Message> parts) {
  for (const Message &part : parts) {
    auto [before, after] = pattern.split("{}");
    append(Message(before));
    append(part);
    pattern = after;
  }
  append(Message(pattern));
}

Message::Message(ArrayRef<Dim> dims) : pieces{"["} {
  llvm::interleave(dims, [&](Dim dim) { append(Message(dim)); }, [&] { pieces.back() += ", "; });
  pieces.back() += "]";
}

void Message::append(const Message &other) {
  pieces.back() += other.pieces.front();
  llvm::append_range(pieces, llvm::drop_begin(other.pieces));
  llvm::append_range(values, other.values);
}

std::string Message::str() const {
  std::string text = pieces.front();
  for (auto [value, piece] : llvm::zip_equal(values, llvm::drop_begin(pieces)))
    text += value.str() + piece;
  return text;
}

Proof prove(Condition condition) { return Builder::current().facts().prove(condition); }
Dim simplify(Dim dim) { return Builder::current().facts().simplify(dim); }

void require(Condition condition, const Message &otherwise) {
  Builder &builder = Builder::current();
  if (!builder.checksRequirements())
    return;
  Proof proof = prove(condition);
  if (proof == Proof::Yes)
    return;
  if (proof == Proof::No && !builder.isNested())
    throw Error(otherwise.str());

  condition.left = simplify(condition.left);
  condition.right = simplify(condition.right);
  SmallVector<StringRef> text(otherwise.pieces.begin(), otherwise.pieces.end());
  builder.insert(RequireOp::getOperationName(), {}, {},
                 {{"condition", ConditionAttr::get(builder.context(), condition)},
                  {"text", builder.ops().getStrArrayAttr(text)},
                  builder.attribute("values", otherwise.values)});
  builder.facts().assume(condition);
}

Dim bind(Tensor scalar) {
  check(!isFloat(scalar.dtype()), "expected an integer, and found {0}", scalar);
  if (std::optional<Dims> dims = scalar.carried(); dims && dims->size() == 1)
    return dims->front();
  Builder &builder = Builder::current();
  Dim symbol = builder.bindAnew(convert(reshape(scalar, {}), DType::I64));
  if (scalar.dtype() == DType::Bool)
    for (Condition bound : {ge(symbol, 0), le(symbol, 1)})
      builder.facts().assume(bound);
  return symbol;
}

Dims bindAll(Tensor tensor) {
  if (std::optional<Dims> dims = tensor.carried())
    return *dims;
  std::optional<int64_t> count = tensor.count().constant();
  if (!count)
    fail("the number of elements of {0} must be known when compiling", tensor);
  constexpr int64_t mostBound = 1024;
  check(*count <= mostBound, "{0} has more than the limit of {1} sizes", tensor, mostBound);
  Tensor flat = reshape(tensor, Dim(*count));
  return llvm::map_to_vector<4>(llvm::seq(*count),
                                [&](int64_t index) { return bind(slice(flat, 0, index, 1)); });
}

Dim checkedIndex(Tensor index, Dim size) {
  Dim given = bind(index);
  for (Condition bound : {ge(given, -size), lt(given, size)})
    require(bound, "index {} is out of range for an axis of size {}", given, size);
  return simplify(select(given, given, given + size));
}

} // namespace tenon
