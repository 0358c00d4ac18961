#include "frontend/aten/Call.h"

#include "frontend/aten/Promotion.h"

namespace tenon::aten {
namespace {

constexpr std::pair<int64_t, DType> scalarTypes[] = {
    {0, DType::U8},          {1, DType::I8},          {2, DType::I16},     {3, DType::I32},
    {4, DType::I64},         {5, DType::F16},         {6, DType::F32},     {7, DType::F64},
    {11, DType::Bool},       {15, DType::BF16},       {23, DType::F8E5M2}, {24, DType::F8E4M3FN},
    {25, DType::F8E5M2FNUZ}, {26, DType::F8E4M3FNUZ}, {27, DType::U16},    {28, DType::U32},
    {29, DType::U64},        {44, DType::F8E8M0}};

int64_t constantOf(Dim dim, size_t position) {
  if (std::optional<int64_t> value = dim.constant())
    return *value;
  fail("its argument {0} must be known when compiling, and is {1}", position, dim);
}

} // namespace

int64_t scalarTypeOf(DType dtype) {
  return llvm::find_if(scalarTypes, [&](auto entry) { return entry.second == dtype; })->first;
}

const Value &Call::value(size_t position) const {
  static const Value none;
  return position < arguments.size() ? arguments[position] : none;
}

const Value &Call::required(size_t position) const {
  check(has(position), "its argument {0} is missing", position);
  return arguments[position];
}

Tensor Call::operator[](size_t position) const { return required(position).tensor(); }

Tensor Call::optional(size_t position) const {
  return has(position) ? (*this)[position] : Tensor();
}

Tensor Call::ranked(size_t position, int64_t rank) const {
  Tensor x = (*this)[position];
  check(x.rank() == rank, "its argument {0} must have rank {1}, and is {2}", position, rank, x);
  return x;
}

Tensor Call::scalar(size_t position, DType dtype, std::optional<double> otherwise) const {
  if (otherwise && !has(position))
    return tenon::scalar(*otherwise, dtype);
  if (value(position).isNumber())
    return checkedNumber(value(position), dtype);
  return castTo(reshape((*this)[position], {}), dtype);
}

Tensors Call::optionalTensors(size_t position) const {
  return llvm::map_to_vector<4>(required(position).list().items, [](const Value &item) {
    return item.isNone() ? Tensor() : item.tensor();
  });
}

Tensors Call::tensors(size_t position) const {
  return llvm::map_to_vector<4>(required(position).list().items,
                                [](const Value &item) { return item.tensor(); });
}

const Alias &Call::alias(size_t position) const { return required(position).alias(); }

Dim Call::dim(size_t position, std::optional<Dim> otherwise) const {
  return otherwise && !has(position) ? *otherwise : required(position).dim();
}

Dims Call::dims(size_t position) const {
  const Value &given = required(position);
  if (!given.isList())
    return given.isTensor() ? bindAll(given.tensor()) : Dims{given.dim()};
  return llvm::map_to_vector<4>(given.list().items, [](const Value &item) { return item.dim(); });
}

int64_t Call::integer(size_t position, std::optional<int64_t> otherwise) const {
  return otherwise && !has(position) ? *otherwise : constantOf(dim(position), position);
}

Sizes Call::integers(size_t position) const {
  if (!has(position))
    return {};
  return llvm::map_to_vector<4>(dims(position), [&](Dim dim) { return constantOf(dim, position); });
}

Sizes Call::integers(size_t position, int64_t count, std::optional<int64_t> otherwise) const {
  Sizes given = integers(position);
  if (given.size() == 1 || (given.empty() && otherwise))
    return Sizes(count, given.empty() ? *otherwise : given.front());
  check(std::ssize(given) == count, "its argument {0} must have {1} entries, and is {2}", position,
        count, bracketed(given));
  return given;
}

int64_t Call::axis(size_t position, std::optional<int64_t> otherwise) const {
  return alias(0).axis(integer(position, otherwise));
}

bool Call::flag(size_t position, bool otherwise) const { return integer(position, otherwise) != 0; }

double Call::real(size_t position, std::optional<double> otherwise) const {
  if (std::optional<double> number = scalar(position, DType::F64, otherwise).uniformValue())
    return *number;
  fail("its argument {0} must be known when compiling", position);
}

StringRef Call::text(size_t position, std::optional<StringRef> otherwise) const {
  return otherwise && !has(position) ? *otherwise : required(position).text();
}

DType Call::dtype(size_t position, std::optional<DType> otherwise) const {
  if (otherwise && !has(position))
    return *otherwise;
  int64_t number = integer(position);
  for (auto [known, dtype] : scalarTypes)
    if (known == number)
      return dtype;
  check(number != 8, "complex32 is not supported");
  check(number != 9 && number != 10, "a complex dtype is not supported here");
  fail("the dtype with the number {0} in torch.ScalarType is not supported", number);
}

} // namespace tenon::aten
