#pragma once

#include "Descriptor.h"
#include "tenon/abi.h"

#include <map>
#include <memory>
#include <string_view>

namespace tenon::runtime {

/// A model's code: a shared object that is loaded from memory, or a part of the program.
class LoadedCode {
public:
  explicit LoadedCode(std::string_view object);
  LoadedCode(const TenonLinkedModel &linked, int64_t code);
  /// Of a model that this machine cannot run.
  LoadedCode() = default;

  TenonEntry findEntry(size_t position) const;

private:
  /// The loader knows an object by its path, which has this number in it. So the file stays open
  /// until the object is unloaded, or the next model would be given this one's code.
  Descriptor file{-1};
  std::shared_ptr<void> library;
  std::map<std::string_view, TenonEntry> linkedEntries;
};

} // namespace tenon::runtime
