#include "core/Call.h"
#include "frontend/aten/Rules.h"

namespace tenon::aten {
namespace {

/// The Python package writes a custom op that has a C function as this op. Its arguments are the
/// function's name, a list of its inputs, and then a dtype and a shape for each output.
Values callCFunction(const Call &call) {
  SmallVector<CallOutput> outputs;
  for (size_t position = 2; position < call.arguments.size(); position += 2)
    outputs.push_back({call.dtype(position), call.dims(position + 1)});
  return callFunction(call.text(0), call.tensors(1), outputs);
}

} // namespace

void addCustomRules(Rules &rules) { rules.add("::tenon.call", Strides::Unknown, callCFunction); }

} // namespace tenon::aten
