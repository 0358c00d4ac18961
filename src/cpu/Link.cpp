#include "cpu/Link.h"

#include "support/Error.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

LLD_HAS_DRIVER(elf)

namespace tenon::cpu {

static void checkFile(std::error_code problem, StringRef path) {
  check(!problem, "cannot use the temporary file {0}: {1}", path, problem.message());
}

static std::string link(ArrayRef<std::string> objects, ArrayRef<const char *> options) {
  // lld reads and writes only files.
  llvm::SmallString<128> folder;
  checkFile(llvm::sys::fs::createUniqueDirectory("tenon", folder), folder);
  llvm::scope_exit cleanUp([&] { (void)llvm::sys::fs::remove_directories(folder); });

  std::string output = tenon::format("{0}/model", folder);
  SmallVector<std::string> arguments = {"ld.lld", "--threads=1", "-o", output};
  llvm::append_range(arguments, options);
  for (auto [number, object] : llvm::enumerate(objects)) {
    const std::string &path =
        arguments.emplace_back(tenon::format("{0}/part{1}.o", folder, number));
    std::error_code problem;
    llvm::raw_fd_ostream file(path, problem);
    checkFile(problem, path);
    file << object;
    file.close();
    problem = file.error();
    file.clear_error();
    checkFile(problem, path);
  }

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  auto pointers =
      llvm::map_to_vector(arguments, [](const std::string &text) { return text.c_str(); });
  if (lld::lldMain(pointers, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0)
    fail<InternalError>("linking failed: {0}", messages);
  auto linked = llvm::MemoryBuffer::getFile(output);
  checkFile(linked.getError(), output);
  return (*linked)->getBuffer().str();
}

std::string linkSharedObject(ArrayRef<std::string> objects, const Target &target) {
  SmallVector<const char *> options = {"-shared", "-z", "defs", "-z", "noexecstack"};
  if (!target.isX86())
    options.push_back("--fix-cortex-a53-843419");
  return link(objects, options);
}

std::string linkRelocatable(ArrayRef<std::string> objects) { return link(objects, {"-r"}); }

} // namespace tenon::cpu
