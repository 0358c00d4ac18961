#include "cpu/object/CustomCode.h"

#include "support/Error.h"
#include "support/MappedFile.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Object/ELF.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>

namespace tenon::cpu {
namespace {

template <typename T> T valid(llvm::Expected<T> value) {
  if (!value)
    fail("it is damaged: {0}", llvm::toString(value.takeError()));
  return std::move(*value);
}

/// Every process that runs a model has these libraries, so an artifact need name none.
bool isInCLibrary(const std::string &symbol) {
  // A lookup in libm goes on into libc.
  static void *library = dlopen(LIBM_SO, RTLD_LAZY);
  return library && dlsym(library, symbol.c_str());
}

struct Symbols {
  llvm::StringSet<> defined{"_GLOBAL_OFFSET_TABLE_"};
  /// Each with the file that needs it.
  std::vector<std::pair<std::string, StringRef>> needed;

  void add(StringRef object, StringRef path, const Target &target) {
    auto file = valid(llvm::object::ELF64LEFile::create(object));
    // The linker would store a shared library's path, for the runtime to open.
    check(file.getHeader().e_type == llvm::ELF::ET_REL,
          "it is a shared library or a program; give an object file, from `cc -c -fPIC`");
    check(file.getHeader().e_machine ==
              (target.isX86() ? llvm::ELF::EM_X86_64 : llvm::ELF::EM_AARCH64),
          "it was not compiled for {0}", target.triple);
    for (const auto &section : valid(file.sections())) {
      if (section.sh_type != llvm::ELF::SHT_SYMTAB)
        continue;
      StringRef names = valid(file.getStringTableForSymtab(section));
      for (const auto &symbol : valid(file.symbols(&section))) {
        StringRef name = valid(symbol.getName(names));
        if (symbol.isUndefined() && symbol.getBinding() == llvm::ELF::STB_GLOBAL)
          needed.emplace_back(name, path);
        else if (symbol.isDefined() && symbol.isExternal())
          defined.insert(name);
      }
    }
  }
};

} // namespace

SmallVector<std::string> readCustomCode(ArrayRef<std::string> paths, const Program &program) {
  SmallVector<StringRef> callees;
  for (const llvm::Function &function : *program.module)
    if (function.isDeclaration() && !function.isIntrinsic())
      callees.push_back(function.getName());
  if (callees.empty())
    return {};

  SmallVector<std::string> objects;
  Symbols symbols;
  for (const std::string &path : paths) {
    try {
      MappedFile file = MappedFile::open(path);
      if (file.bytes.starts_with(llvm::ELF::ElfMagic) && !llvm::is_contained(objects, file.bytes))
        symbols.add(objects.emplace_back(file.bytes), path, program.target);
    } catch (const Error &error) {
      fail("{0}: {1}", path, error.what());
    }
  }
  for (StringRef callee : callees)
    check(symbols.defined.contains(callee),
          "no object file defines the C function '{0}'; give one with --custom-ops", callee);
  for (const auto &[name, path] : symbols.needed)
    check(symbols.defined.contains(name) || isInCLibrary(name),
          "{0}: it needs '{1}', which is not in the C library; give the object file that defines "
          "it with --custom-ops",
          path, name);
  return objects;
}

} // namespace tenon::cpu
