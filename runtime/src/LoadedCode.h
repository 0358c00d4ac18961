#pragma once

#include "Descriptor.h"
#include "tenon/abi.h"

#include <memory>
#include <string_view>

namespace tenon::runtime {

/// A model's shared object, loaded from memory.
class LoadedCode {
public:
  explicit LoadedCode(std::string_view object);

  TenonEntry entry = nullptr;

private:
  /// The loader knows an object by its path, which has this number in it. So the file stays open
  /// until the object is unloaded, or the next model would be given this one's code.
  Descriptor file;
  std::unique_ptr<void, int (*)(void *)> library;
};

} // namespace tenon::runtime
