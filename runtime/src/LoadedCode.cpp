#include "LoadedCode.h"

#include "Failure.h"

#include <cerrno>
#include <cstring>
#include <dlfcn.h>
#include <sys/mman.h>

namespace tenon::runtime {

LoadedCode::LoadedCode(std::string_view object)
    : file(memfd_create("tenon-code", MFD_CLOEXEC)), library(nullptr, dlclose) {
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
  library.reset(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL));
  if (!library)
    fail(TENON_BAD_ARTIFACT, "the system refused its code: ", dlerror());
  entry = reinterpret_cast<TenonEntry>(dlsym(library.get(), TENON_ENTRY_SYMBOL));
  if (!entry)
    fail(TENON_BAD_ARTIFACT, "its code has no '" TENON_ENTRY_SYMBOL "'");
}

} // namespace tenon::runtime
