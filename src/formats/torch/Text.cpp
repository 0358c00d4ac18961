#include "formats/torch/Text.h"

#include "support/Limits.h"

#include "llvm/Support/ConvertUTF.h"

namespace tenon::torch {
namespace {

/// Where the first line that starts with `mark` does so.
size_t findLine(StringRef text, StringRef mark) {
  for (size_t place = text.find(mark); place != StringRef::npos; place = text.find(mark, place + 1))
    if (StringRef before = text.take_front(place).rtrim(" \t");
        before.empty() || before.ends_with("\n"))
      return place;
  return StringRef::npos;
}

/// MLIR's parser recurses for each bracket. A region takes two, and what is in it a few more.
void checkBrackets(StringRef code) {
  constexpr int64_t deepestBracket = 4 * deepestNesting;
  int64_t depth = 0;
  for (size_t place = 0; place < code.size(); ++place) {
    char letter = code[place];
    if (letter == '"') {
      while (++place < code.size() && code[place] != '"')
        place += code[place] == '\\';
    } else if (letter == '/' && code.substr(place).starts_with("//")) {
      place = std::min(code.find('\n', place), code.size());
    } else if (letter == '-' && code.substr(place).starts_with("->")) {
      ++place;
    } else if (StringRef(")]}>").contains(letter)) {
      depth = std::max<int64_t>(depth - 1, 0);
    } else if (StringRef("([{<").contains(letter) && ++depth > deepestBracket) {
      fail("its brackets are nested more than {0} deep, in line {1}", deepestBracket,
           code.take_front(place).count('\n') + 1);
    }
  }
}

} // namespace

Text::Text(const MappedFile &file) {
  StringRef text = file.bytes;
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    check(
        llvm::convertUTF16ToUTF8String(ArrayRef(text.data(), text.size() & ~size_t{1}), converted),
        "it starts as UTF-16 text does, but is none");
    text = converted;
  }
  text.consume_front("\xef\xbb\xbf");

  size_t resourcesStart = findLine(text, "{-#");
  StringRef program = text.take_front(resourcesStart);
  if (size_t fence = findLine(program, "```"); fence != StringRef::npos) {
    code.assign(program.take_front(fence).count('\n'), '\n');
    program = program.substr(program.find('\n', fence));
    program = program.take_front(findLine(program, "```"));
  }
  code += program;
  checkBrackets(code);
  if (resourcesStart != StringRef::npos)
    findResources(text.substr(resourcesStart));
}

void Text::findResources(StringRef section) {
  // An entry is `name: "0x...`, where the name may be quoted.
  constexpr StringRef opening = "\"0x";
  // The data starts with its alignment.
  constexpr size_t alignmentDigits = 8;
  for (size_t start = section.find(opening); start != StringRef::npos;
       start = section.find(opening)) {
    StringRef name = section.take_front(start).rtrim().rtrim(':').rtrim();
    name = name.consume_back("\"") ? name.substr(name.rfind('"') + 1)
                                   : name.substr(name.find_last_of(" \t\r\n{,") + 1);
    auto [digits, rest] = section.substr(start + opening.size()).split('"');
    resources[name] = digits.substr(alignmentDigits);
    section = rest;
  }
  check(section.contains("#-}"), "it ends in the middle of its weights; was it cut off?");
}

} // namespace tenon::torch
