#include "formats/ElementType.h"

#include "support/Error.h"

namespace tenon {
namespace {

constexpr llvm::StringLiteral elementNames[] = {
    "unk",        "f32",    "ui8",          "si8",          "ui16",    "si16",
    "si32",       "si64",   "!torch.str",   "i1",           "f16",     "f64",
    "ui32",       "ui64",   "complex<f32>", "complex<f64>", "bf16",    "f8E4M3FN",
    "f8E4M3FNUZ", "f8E5M2", "f8E5M2FNUZ",   "ui4",          "si4",     "f4E2M1FN",
    "f8E8M0FNU",  "ui2",    "si2",          "f6E2M3FN",     "f6E3M2FN"};
constexpr int64_t stringElement = 8;

} // namespace

StringRef nameOfElement(int64_t element) {
  return elementNames[element >= 0 && element < std::ssize(elementNames) ? element : 0];
}

int64_t elementNamed(StringRef name) {
  const auto *found = llvm::find(elementNames, name);
  return found == std::end(elementNames) ? 0 : found - std::begin(elementNames);
}

std::optional<DType> partOfElement(int64_t element) {
  StringRef name = nameOfElement(element);
  return name.consume_front("complex<") ? dtypeNumbered(elementNamed(name.drop_back()))
                                        : std::nullopt;
}

DType dtypeOfElement(int64_t element) {
  if (std::optional<DType> dtype = dtypeNumbered(element))
    return *dtype;
  check(element != 0, "the element type is not given");
  check(element != stringElement,
        "tensors of strings are not supported; encode them as integers outside the model");
  check(nameOfElement(element) != "unk", "there is no element type {0}", element);
  fail("the element type {0} is not supported", nameOfElement(element));
}

} // namespace tenon
