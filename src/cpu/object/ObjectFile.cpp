#include "cpu/object/ObjectFile.h"

#include "artifact/CHeader.h"
#include "cpu/object/Link.h"
#include "support/Error.h"
#include "support/OutputFile.h"
#include "tenon/abi.h"

#include "llvm/Object/ELF.h"

namespace tenon::cpu {
namespace {

struct Export {
  int64_t code;
  std::string name;
  std::string linkedName;
};

/// On x86-64 the linker puts this section last, so that weights of any size leave the rest of a
/// program within reach of 32-bit offsets.
StringRef sectionOfArtifact(const Target &target) {
  return target.isX86() ? ".lrodata.tenon" : ".rodata.tenon";
}

/// Splitting a module makes all its symbols global, and a program may hold many modules.
void hideBehind(StringRef prefix, llvm::Module &module) {
  for (llvm::GlobalValue &value : module.global_values()) {
    if (value.isDeclaration())
      continue;
    value.setName(tenon::format("{0}{1}", prefix, value.getName()));
    if (value.hasExternalLinkage())
      value.setVisibility(llvm::GlobalValue::HiddenVisibility);
  }
}

/// Defines the `TenonLinkedModel`, with one byte in the place of the artifact.
void defineModel(const Program &program, StringRef symbol, ArrayRef<Export> exports, int64_t size) {
  llvm::Module &module = *program.module;
  llvm::IRBuilder<> builder(module.getContext());
  auto define = [&](llvm::Constant *value) {
    return new llvm::GlobalVariable(module, value->getType(), /*isConstant=*/true,
                                    llvm::GlobalValue::InternalLinkage, value, "data");
  };

  llvm::GlobalVariable *bytes = define(builder.getInt8(0));
  bytes->setSection(sectionOfArtifact(program.target));
  bytes->setAlignment(llvm::Align(TENON_WEIGHTS_ALIGNMENT));
  if (program.target.isX86())
    bytes->setCodeModel(llvm::CodeModel::Large);

  SmallVector<llvm::Constant *> symbols;
  for (const Export &entry : exports)
    symbols.push_back(llvm::ConstantStruct::getAnon(
        {builder.getInt64(entry.code),
         define(llvm::ConstantDataArray::getString(module.getContext(), entry.name)),
         llvm::Function::Create(llvm::FunctionType::get(builder.getVoidTy(), false),
                                llvm::GlobalValue::ExternalLinkage, entry.linkedName, module)}));
  llvm::Constant *table = define(llvm::ConstantStruct::getAnon(symbols));
  hideBehind(tenon::format("{0}.", symbol), module);

  llvm::GlobalVariable *model = define(llvm::ConstantStruct::getAnon(
      {bytes, builder.getInt64(size), table, builder.getInt64(symbols.size())}));
  model->setName(symbol);
  model->setLinkage(llvm::GlobalValue::ExternalLinkage);
}

/// Makes the section `name` be the `size` bytes that will follow `object` in its file. So the
/// weights pass through neither LLVM nor the linker.
void moveSectionToEnd(std::string &object, StringRef name, int64_t size) {
  object.resize(llvm::alignTo(object.size(), TENON_WEIGHTS_ALIGNMENT));
  auto file = llvm::cantFail(llvm::object::ELF64LEFile::create(object));
  for (const auto &section : llvm::cantFail(file.sections())) {
    if (llvm::cantFail(file.getSectionName(section)) != name)
      continue;
    auto &moved = const_cast<llvm::object::ELF64LE::Shdr &>(section);
    moved.sh_offset = object.size();
    moved.sh_size = size;
    return;
  }
  fail<InternalError>("the linker dropped the section {0}", name);
}

} // namespace

void writeObjectFile(ArrayRef<Program> programs, const Artifact &artifact, StringRef path,
                     Reporter &reporter) {
  CHeader header(path);
  SmallVector<std::string> objects;
  SmallVector<Export> exports;
  for (auto [code, program] : llvm::enumerate(programs)) {
    std::string prefix = tenon::format("{0}.{1}.", header.symbol, code);
    for (llvm::Function &function : *program.module)
      if (!function.isDeclaration() && function.hasExternalLinkage())
        exports.push_back({static_cast<int64_t>(code), function.getName().str(),
                           prefix + function.getName().str()});
    hideBehind(prefix, *program.module);
    llvm::append_range(objects, buildObjects(program));
  }

  const auto &[target, first] = programs.front();
  int64_t size = sizeOfFile(artifact);
  Program description = startProgram(first->getContext(), target);
  defineModel(description, header.symbol, exports, size);
  llvm::append_range(objects, buildObjects(description));
  std::string object = linkRelocatable(objects);
  moveSectionToEnd(object, sectionOfArtifact(target), size);

  OutputFile objectFile(path), headerFile(header.path);
  objectFile.write(object);
  writeArtifact(artifact, objectFile, reporter);
  headerFile.write(header.textFor(artifact));
  objectFile.finish();
  headerFile.finish();
}

} // namespace tenon::cpu
