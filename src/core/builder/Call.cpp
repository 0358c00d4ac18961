#include "core/Call.h"

#include "core/builder/Builder.h"
#include "core/ir/Call.h"

#include "llvm/ADT/StringExtras.h"

namespace tenon {
namespace {

/// Each output starts at a multiple of this many elements, which aligns it for any dtype.
constexpr int64_t alignment = 64;

DType unsignedOf(int64_t bytes) {
  return bytes == 1 ? DType::U8 : bytes == 2 ? DType::U16 : bytes == 4 ? DType::U32 : DType::U64;
}

/// Reads an output from the unsigned `words`, of which each of its elements may take several.
Tensor unpack(Tensor words, Dim start, const CallOutput &output) {
  int64_t wordBytes = bytesOf(words.dtype()), parts = bytesOf(output.dtype) / wordBytes;
  Dim count = product(output.shape);
  auto part = [&](int64_t number) {
    return convert(slice(words, 0, start + number, count, parts), unsignedOf(wordBytes * parts));
  };
  Tensor bits = part(0);
  for (int64_t number = 1; number < parts; ++number)
    bits = bits | map(Function::ShiftLeft, {part(number), 8 * wordBytes * number});
  return reshape(output.dtype == DType::Bool ? convert(bits, DType::Bool)
                                             : bitcast(bits, output.dtype),
                 output.shape);
}

} // namespace

Tensors callFunction(StringRef callee, ArrayRef<Tensor> inputs, ArrayRef<CallOutput> outputs) {
  auto isLetter = [](char letter) { return llvm::isAlnum(letter) || letter == '_'; };
  check(!callee.empty() && llvm::all_of(callee, isLetter) && !callee.starts_with("tenon_"),
        "'{0}' cannot name a C function: use letters, digits and '_', and not the prefix 'tenon_'",
        callee);
  check(!outputs.empty(), "the C function '{0}' must have an output", callee);
  int64_t wordBytes = sizeof(uint64_t);
  for (const CallOutput &output : outputs)
    wordBytes = std::min(wordBytes, bytesOf(output.dtype));

  Sizes dtypes, ranks;
  Dims starts, dims;
  Dim end = 0;
  for (const CallOutput &output : outputs) {
    for (Dim dim : output.shape) {
      require(ge(dim, 0), "the shape {} has a negative size", output.shape);
      dims.push_back(simplify(dim));
    }
    dtypes.push_back(static_cast<int64_t>(output.dtype));
    ranks.push_back(std::ssize(output.shape));
    starts.push_back(simplify(ceilDiv(end, alignment) * alignment));
    end = starts.back() + product(output.shape) * (bytesOf(output.dtype) / wordBytes);
  }

  // A kernel has one result, so several outputs share a buffer.
  Builder &builder = Builder::current();
  bool isOne = outputs.size() == 1;
  mlir::Type type = isOne ? builder.type(dims, outputs[0].dtype)
                          : builder.type(simplify(end), unsignedOf(wordBytes));
  Tensor result = tensorOf(builder
                               .insert(CallOp::getOperationName(), valuesOf(inputs), type,
                                       {{"callee", builder.ops().getStringAttr(callee)},
                                        builder.attribute("dtypes", dtypes),
                                        builder.attribute("starts", starts),
                                        builder.attribute("ranks", ranks),
                                        builder.attribute("dims", dims)})
                               ->getResult(0));
  if (isOne)
    return {result};
  Tensors results;
  for (auto [start, output] : llvm::zip_equal(starts, outputs))
    results.push_back(unpack(result, start, output));
  return results;
}

} // namespace tenon
