#include "frontend/ops/Value.h"

namespace tenon {

Tensor Value::asTensor(StringRef subject) const {
  check(isPlainTensor(), "{0} must be a tensor, and is {1}", subject, *this);
  return tensor;
}

raw_ostream &operator<<(raw_ostream &stream, const Value &value) {
  if (value.isPresent)
    stream << "an optional: ";
  if (value.sequence)
    return stream << "a sequence of " << value.sequence->dtype();
  return value.tensor ? stream << value.tensor : stream << "nothing";
}

} // namespace tenon
