#include "LoadedCode.h"

#include "Block.h"
#include "Failure.h"

#include <cerrno>
#include <cstring>
#include <dlfcn.h>
#include <span>
#include <sys/mman.h>

namespace tenon::runtime {

LoadedCode::LoadedCode(std::string_view object) : file(memfd_create("tenon-code", MFD_CLOEXEC)) {
  if (object.empty())
    fail(TENON_BAD_ARTIFACT, "it has no code: it was taken from a program that it is linked into");
  int64_t size = std::ssize(object);
  while (!object.empty()) {
    ssize_t written = file.number < 0 ? -1 : write(file.number, object.data(), object.size());
    if (written < 0)
      fail(TENON_OUT_OF_MEMORY, "cannot put its code in memory: ", std::strerror(errno));
    object.remove_prefix(written);
  }

  // Another library may have left an object loaded under the same number.
  std::string path = join("/proc/self/fd/", file.number);
  while (void *other = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
    dlclose(other);
    path.insert(0, "/.");
  }
  void *handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  // The loader does not say why a mapping failed.
  if (!handle && !Block(size + hugePageBytes))
    fail(TENON_OUT_OF_MEMORY, "there is not enough memory for its code: ", dlerror());
  if (!handle)
    fail(TENON_BAD_ARTIFACT, "the system refused its code: ", dlerror());
  library.reset(handle, dlclose);
}

LoadedCode::LoadedCode(const TenonLinkedModel &linked, int64_t code) {
  for (const TenonSymbol &symbol : std::span(linked.symbols, linked.symbolCount))
    if (symbol.code == code)
      linkedEntries[symbol.name] = symbol.entry;
}

TenonEntry LoadedCode::findEntry(size_t position) const {
  std::string symbol = join(TENON_ENTRY_SYMBOL, position ? join(position) : "");
  if (auto linked = linkedEntries.find(symbol); linked != linkedEntries.end())
    return linked->second;
  void *entry = library ? dlsym(library.get(), symbol.c_str()) : nullptr;
  if (!entry)
    fail(TENON_BAD_ARTIFACT, "its code has no '", symbol, "'");
  return reinterpret_cast<TenonEntry>(entry);
}

} // namespace tenon::runtime
