#include "cpu/object/Link.h"

#include "support/Error.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

#include <sys/mman.h>
#include <unistd.h>

LLD_HAS_DRIVER(elf)

namespace tenon::cpu {

static void checkFile(std::error_code problem) {
  check(!problem, "cannot write the code to memory for the linker: {0}", problem.message());
}

template <typename Failure = InternalError>
static std::string link(ArrayRef<std::string> objects, ArrayRef<const char *> options) {
  // lld reads and writes only files. These are in memory, since code holds a model's small weights.
  SmallVector<int> descriptors;
  llvm::scope_exit cleanUp([&] { llvm::for_each(descriptors, close); });
  auto own = [&](int descriptor) {
    if (descriptor < 0)
      checkFile(llvm::errnoAsErrorCode());
    return descriptors.emplace_back(descriptor);
  };
  auto pathOf = [](int descriptor) { return tenon::format("/proc/self/fd/{0}", descriptor); };
  auto checkStream = [](llvm::raw_fd_ostream &stream) {
    std::error_code problem = stream.error();
    stream.clear_error();
    checkFile(problem);
  };

  // It would make any other output in a folder, and then rename it.
  SmallVector<std::string> arguments = {"ld.lld", "--threads=1", "-o", "-"};
  int output = own(memfd_create("tenon-linked", MFD_CLOEXEC));
  int standardOutput = dup(STDOUT_FILENO);
  dup2(output, STDOUT_FILENO);
  llvm::scope_exit restore([&] {
    dup2(standardOutput, STDOUT_FILENO);
    close(standardOutput);
  });

  llvm::append_range(arguments, options);
  for (const std::string &object : objects) {
    int descriptor = own(memfd_create("tenon-object", MFD_CLOEXEC));
    arguments.push_back(pathOf(descriptor));
    llvm::raw_fd_ostream file(descriptor, /*shouldClose=*/false, /*unbuffered=*/true);
    file << object;
    checkStream(file);
  }

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  auto pointers =
      llvm::map_to_vector(arguments, [](const std::string &text) { return text.c_str(); });
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0)
    fail<Failure>("linking failed: {0}", messages);
  llvm::outs().flush();
  checkStream(llvm::outs());
  auto linked = llvm::MemoryBuffer::getFile(pathOf(output));
  checkFile(linked.getError());
  return (*linked)->getBuffer().str();
}

std::string linkSharedObject(ArrayRef<std::string> objects, ArrayRef<std::string> customCode,
                             const Target &target) {
  SmallVector<const char *> options = {"-shared", "-z", "defs", "-z", "noexecstack"};
  if (!target.isX86())
    options.push_back("--fix-cortex-a53-843419");
  if (customCode.empty())
    return link(objects, options);
  // An object file can ask for libraries by name, and a program can have symbols of the same names.
  options.append({"-z", "undefs", "--no-dependent-libraries", "-Bsymbolic"});
  return link<Error>(llvm::to_vector(llvm::concat<const std::string>(objects, customCode)),
                     options);
}

std::string linkRelocatable(ArrayRef<std::string> objects) { return link(objects, {"-r"}); }

} // namespace tenon::cpu
