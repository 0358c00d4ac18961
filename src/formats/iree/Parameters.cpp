#include "formats/iree/Parameters.h"

#include "formats/ElementType.h"
#include "formats/Safetensors.h"
#include "formats/iree/Archive.h"
#include "support/Error.h"
#include "support/InputFiles.h"
#include "support/Limits.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

namespace tenon::iree {
namespace {

/// A module's integers have no sign, and a boolean is stored as a byte.
bool isSameElement(StringRef declared, StringRef stored) {
  auto signless = [](StringRef name) -> StringRef {
    if (name == "i1")
      return "i8";
    return name.starts_with("si") || name.starts_with("ui") ? name.drop_front() : name;
  };
  return signless(declared) == signless(stored);
}

Array repeated(StringRef pattern, DType dtype, ArrayRef<int64_t> shape) {
  check(countOf(shape) <= mostImpliedElements,
        "a splat of the shape {0} is above the limit of {1} elements", bracketed(shape),
        mostImpliedElements);
  Array array = Array::zeros(dtype, shape);
  for (int64_t index : llvm::seq(array.bytes()))
    array.set(index, pattern[index % pattern.size()]);
  return array;
}

/// A checkpoint often has its names under another prefix.
std::string suggest(StringRef key, const StoredTensors &tensors) {
  StringRef best;
  for (StringRef name : tensors.keys())
    if ((name.ends_with(("." + key).str()) || key.ends_with(("." + name).str())) &&
        (best.empty() || name < best))
      best = name;
  return best.empty() ? "" : tenon::format("; there is '{0}'", best);
}

} // namespace

Parameters::Parameters(ArrayRef<std::string> options) {
  for (StringRef option : options) {
    File &file = files.emplace_back();
    file.path = option;
    if (option.contains('=') && !llvm::sys::fs::exists(option))
      std::tie(file.scope, file.path) = option.split('=');
    try {
      noteInput(file.path, "the model's parameters");
      file.mapped = MappedFile::open(file.path);
      StringRef bytes = file.mapped.bytes;
      check(isArchive(bytes) || isSafetensors(bytes), "it is no .safetensors or .irpa file");
      file.tensors = isArchive(bytes) ? readArchive(bytes) : readSafetensors(bytes);
    } catch (const Error &error) {
      fail("--parameters '{0}': {1}", file.path, error.what());
    }
  }
}

std::optional<Array> Parameters::find(const ParameterName &name, const torch::Declaration &declared,
                                      DType dtype, ArrayRef<int64_t> shape) const {
  SmallVector<StringRef> searched;
  std::string suggestion;
  // As in IREE, a later file takes the place of an earlier one.
  for (const File &file : llvm::reverse(files)) {
    if (file.scope.value_or(name.scope) != name.scope)
      continue;
    auto found = file.tensors.find(name.key);
    if (found == file.tensors.end()) {
      searched.insert(searched.begin(), file.path);
      suggestion = suggestion.empty() ? suggest(name.key, file.tensors) : suggestion;
      continue;
    }
    const StoredTensor &stored = found->second;
    StringRef element = nameOfElement(declared.element);
    std::string wanted =
        tenon::format("{0}{1}", element, bracketed(declared.sizes.value_or(Sizes())));
    if (stored.shape)
      check(stored.shape == declared.sizes &&
                (stored.element.empty() || isSameElement(element, stored.element)),
            "the parameter '{0}' is {1}{2} in '{3}', and the module takes {4}", name.key,
            stored.element, bracketed(*stored.shape), file.path, wanted);
    check(stored.size % bytesOf(dtype) == 0 &&
              std::cmp_equal(stored.size / bytesOf(dtype), countOf(shape)),
          "the parameter '{0}' has {1} bytes in '{2}', which is not the size of {3}", name.key,
          stored.size, file.path, wanted);
    if (stored.bytes.size() != stored.size)
      return repeated(stored.bytes, dtype, shape);
    return Array::borrow(dtype, shape, stored.bytes.data(), file.mapped.owner);
  }
  check(searched.empty(), "the parameter '{0}' of the scope '{1}' is not in '{2}'{3}", name.key,
        name.scope, llvm::join(searched, "' or '"), suggestion);
  return std::nullopt;
}

} // namespace tenon::iree
