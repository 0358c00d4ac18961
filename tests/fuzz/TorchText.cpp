/// Fuzzes the reader of torch-dialect text and the ATen rules. Most changes swap a word for one of
/// its kind, or they would never get past the parser.

#include "Fuzzer.h"
#include "frontend/Import.h"

#include "llvm/ADT/StringExtras.h"

using namespace tenon;
using namespace tenon::fuzz;

namespace {

SmallVector<StringRef> wordsOf(StringRef text) {
  auto isInWord = [](char letter) {
    return llvm::isAlnum(letter) || StringRef("%_.?-").contains(letter);
  };
  SmallVector<StringRef> words;
  while (!(text = text.drop_until(isInWord)).empty()) {
    words.push_back(text.take_while(isInWord));
    text = text.drop_front(words.back().size());
  }
  return words;
}

std::optional<std::string> wordLike(StringRef word, ArrayRef<StringRef> words,
                                    std::minstd_rand &random) {
  static const std::vector<StringRef> ops = supportedAtenOps();
  static constexpr StringRef elements[] = {"f16", "f32", "f64", "si32", "si64", "ui8", "i1"};
  auto pick = [&](const auto &choices) { return choices[random() % std::size(choices)].str(); };
  if (int64_t number = 0; word == "?" || !word.getAsInteger(10, number))
    return random() % 8 == 0 ? "?" : std::to_string(edgyNumber(random));
  if (word.starts_with("torch.aten."))
    return "torch." + pick(ops);
  if (llvm::is_contained(elements, word))
    return pick(elements);
  if (word == "true" || word == "false")
    return word == "true" ? "false" : "true";
  if (std::string other = pick(words); word[0] == '%' && other[0] == '%')
    return other;
  return std::nullopt;
}

} // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  std::string text(textOf(data, size));
  SmallVector<StringRef> words = wordsOf(text);
  for (int tries = random() % 8 == 0 || words.empty() ? 0 : 50; tries > 0; --tries) {
    StringRef word = words[random() % words.size()];
    if (std::optional<std::string> other = wordLike(word, words, random)) {
      // A type is written at each use of a value, and these must agree.
      bool isEverywhere = word[0] != '%' && random() % 2 == 0;
      std::string changed = text;
      for (StringRef each : llvm::reverse(words))
        if (each.data() == word.data() || (isEverywhere && each == word))
          changed.replace(each.data() - text.data(), each.size(), *other);
      return replaceInput(changed, data, size, room);
    }
  }
  return LLVMFuzzerMutate(data, size, room);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  // MLIR's reader of bytecode may crash, which only `tenon-compile` turns into a refusal.
  if (textOf(data, size).starts_with("ML\xefR"))
    return -1;
  importModel(textOf(data, size));
  return 0;
}
