/// Pairs the outputs and inputs that `--carry` names.

#include "core/builder/Builder.h"
#include "core/ir/State.h"
#include "transforms/Appends.h"
#include "transforms/PassContext.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

namespace tenon {
namespace {

struct NamedValue {
  mlir::func::FuncOp function;
  unsigned position;
  mlir::Value value;
  StringRef name;
};

using Words = SmallVector<std::string>;

/// Runs of letters and runs of digits, in lower case.
Words wordsOf(StringRef name) {
  Words words;
  char previous = 0;
  for (char letter : name) {
    if (llvm::isAlnum(letter)) {
      if (!llvm::isAlnum(previous) || llvm::isDigit(previous) != llvm::isDigit(letter) ||
          (llvm::isLower(previous) && llvm::isUpper(letter)))
        words.emplace_back();
      words.back() += llvm::toLower(letter);
    }
    previous = letter;
  }
  return words;
}

/// What the two usual names of some state have in common, such as `0 key` for `present.0.key` and
/// `past_key_values.0.key`. Absent if `name` is not that of state. With `zeroIsTime`, the 0 of `h0`
/// is a recurrent layer's first step, and not the number of a layer.
std::optional<Words> stemOf(StringRef name, bool zeroIsTime) {
  static constexpr StringRef roles[] = {"past", "present", "in",   "input", "out",     "output",
                                        "old",  "new",     "prev", "next",  "updated", "n"};
  static constexpr StringRef signs[] = {"past",   "present", "state", "states", "cache", "cached",
                                        "caches", "hidden",  "cell",  "h",      "c"};
  Words words = wordsOf(name);
  if (words.size() == 1 && llvm::is_contained({"hn", "cn"}, words[0]))
    return Words{words[0].substr(0, 1)};
  if (zeroIsTime && words.size() == 2 && llvm::is_contained({"h", "c"}, words[0]) &&
      words[1] == "0")
    return Words{words[0]};
  std::string text = " " + llvm::join(words, " ") + " ";
  if (text.find(" hidden states ") != std::string::npos ||
      llvm::none_of(words, [](StringRef word) { return llvm::is_contained(signs, word); }))
    return std::nullopt;
  const std::string both[] = {"key", "values"};
  if (auto *found = std::search(words.begin(), words.end(), both, both + 2); found != words.end())
    words.erase(found, found + 2);
  llvm::erase_if(words, [](StringRef word) { return llvm::is_contained(roles, word); });
  return words;
}

bool haveOneKind(mlir::Value a, mlir::Value b) {
  return dtypeOf(a) == dtypeOf(b) && shapeOf(a).size() == shapeOf(b).size();
}

class Pairing {
public:
  explicit Pairing(ArrayRef<mlir::func::FuncOp> functions) {
    for (mlir::func::FuncOp function : functions) {
      for (mlir::BlockArgument value : function.getArguments())
        if (unsigned position = value.getArgNumber(); !isState(value))
          inputs.push_back({function, position, value,
                            function.getArgAttrOfType<mlir::StringAttr>(position, nameAttribute)});
      for (auto [position, value] : llvm::enumerate(yieldedBy(function.getBody())))
        if (auto target = writtenBy(function, position);
            !target || !isState(function.getArgument(*target)))
          outputs.push_back(
              {function, unsigned(position), value,
               function.getResultAttrOfType<mlir::StringAttr>(position, nameAttribute)});
    }
  }

  void pairByPattern(StringRef option) {
    check(option.contains('='), "expected OUT=IN, as in 'present.*=past.*', or auto");
    auto [from, to] = option.split('=');
    check(from.count('*') == to.count('*'), "both sides need the same number of '*'");
    SmallVector<StringRef> literals;
    from.split(literals, '*');
    llvm::Regex pattern(
        "^" + llvm::join(llvm::map_to_vector(literals, llvm::Regex::escape), "(.*)") + "$");
    bool isFound = false;
    for (const NamedValue &output : outputs) {
      SmallVector<StringRef> matches;
      if (!pattern.match(output.name, &matches))
        continue;
      std::string name;
      size_t next = 1;
      for (char letter : to)
        name += letter == '*' ? matches[next++] : StringRef(&letter, 1);
      check(llvm::is_contained(namesOf(inputs), name),
            "the model has no input '{0}' for its output '{1}'; its inputs are {2}", name,
            output.name, bracketed(namesOf(inputs)));
      carry(output, name);
      isFound = true;
    }
    check(isFound, "the model has no output '{0}'; its outputs are {1}", from,
          bracketed(namesOf(outputs)));
  }

  void pairAutomatically() {
    for (bool zeroIsTime : {false, true})
      pairByStem(zeroIsTime);
    if (llvm::none_of(inputs, isTaken))
      pairAppends();
    check(llvm::any_of(inputs, isTaken),
          "no output and input have the usual names, such as present.0.key and past.0.key; pair "
          "them with --carry OUT=IN. The outputs are {0}, and the inputs {1}",
          bracketed(namesOf(outputs)), bracketed(namesOf(inputs)));
  }

private:
  static SmallVector<StringRef> namesOf(ArrayRef<NamedValue> values) {
    return llvm::map_to_vector(values, [](const NamedValue &value) { return value.name; });
  }

  static bool isTaken(const NamedValue &input) {
    return isCarried(cast<mlir::BlockArgument>(input.value));
  }

  static mlir::StringAttr stateOf(NamedValue output) {
    return output.function.getResultAttrOfType<mlir::StringAttr>(output.position, carriedAttribute);
  }

  bool isFed(mlir::func::FuncOp function, StringRef state) const {
    return llvm::any_of(outputs, [&](const NamedValue &output) {
      return output.function == function && stateOf(output) && stateOf(output) == state;
    });
  }

  void pairByStem(bool zeroIsTime) {
    // Optimum's merged decoders return placeholders for the encoder's keys after the first step.
    bool isMerged = llvm::is_contained(namesOf(inputs), "use_cache_branch");
    auto stems = llvm::map_to_vector(namesOf(inputs),
                                     [&](StringRef name) { return stemOf(name, zeroIsTime); });
    for (const NamedValue &output : outputs) {
      std::optional<Words> stem = stemOf(output.name, zeroIsTime);
      if (!stem || (isMerged && llvm::is_contained(*stem, "encoder")))
        continue;
      for (auto [input, other] : llvm::zip_equal(inputs, stems))
        if (other == stem && haveOneKind(input.value, output.value) && !stateOf(output) &&
            !isFed(output.function, input.name))
          carry(output, input.name);
    }
  }

  /// Without names to go by, a cache is a tensor of floats that comes back longer or as it was.
  void pairAppends() {
    SmallVector<std::pair<NamedValue, StringRef>> unchanged;
    for (NamedValue output : outputs) {
      Builder builder(output.function, nullptr);
      builder.moveBefore(output.function.front().getTerminator());
      mlir::Value origin = output.value;
      while (cutsOrJoins(origin.getDefiningOp()))
        origin = origin.getDefiningOp()->getOperand(0);
      auto input = llvm::find_if(inputs, [&](const NamedValue &x) { return x.value == origin; });
      if (input == inputs.end() || !isFloat(dtypeOf(origin)) || isTaken(*input))
        continue;
      if (auto refined = output.value.getDefiningOp<RefineOp>();
          output.value == origin || (refined && refined.getInput() == origin))
        unchanged.emplace_back(output, input->name);
      else if (findAppend(origin, output.value))
        carry(output, input->name);
    }
    if (llvm::any_of(inputs, isTaken))
      for (auto [output, name] : unchanged)
        if (!isFed(output.function, name))
          carry(output, name);
  }

  void carry(NamedValue output, StringRef state) {
    if (stateOf(output) && stateOf(output) == state)
      return;
    check(!stateOf(output), "the output '{0}' is carried twice", output.name);
    check(!isFed(output.function, state), "the input '{0}' is fed by two outputs", state);
    std::optional<int64_t> written = writtenBy(output.function, output.position);
    check(!written || output.name == state,
          "the model writes to its input '{0}', so that can be carried only to itself",
          output.name);
    mlir::Builder attributes(output.function);
    output.function.setResultAttr(output.position, carriedAttribute,
                                  attributes.getStringAttr(state));
    for (NamedValue input : inputs) {
      if (input.name != state)
        continue;
      checkFit(output, input);
      input.function.setArgAttr(input.position, carriedAttribute,
                                mlir::UnitAttr::get(input.function.getContext()));
      if (input.function == output.function)
        output.function.setResultAttr(output.position, writesAttribute,
                                      attributes.getI64IntegerAttr(input.position));
    }
  }

  static void checkFit(const NamedValue &output, const NamedValue &input) {
    auto canAgree = [](Dim a, Dim b) { return !a.constant() || !b.constant() || a == b; };
    check(haveOneKind(output.value, input.value) &&
              llvm::equal(shapeOf(output.value), shapeOf(input.value), canAgree),
          "the output '{0}' is {1}{2}, which does not fit the input '{3}', {4}{5}", output.name,
          dtypeOf(output.value), bracketed(shapeOf(output.value)), input.name, dtypeOf(input.value),
          bracketed(shapeOf(input.value)));
    for (size_t result : llvm::seq(mlir::func::FuncOp(input.function).getNumResults()))
      check(writtenBy(input.function, result) != input.position ||
                input.function != output.function || result == output.position,
            "the model writes to its input '{0}', so no output can feed that", input.name);
  }

  std::vector<NamedValue> inputs, outputs;
};

} // namespace

void markCarried(ArrayRef<mlir::func::FuncOp> functions, const PassContext &context) {
  ArrayRef<std::string> carries = context.options.carries;
  if (carries.empty())
    return;
  Pairing pairing(functions);
  // What the user names comes before what is found.
  SmallVector<StringRef> options(carries.begin(), carries.end());
  llvm::erase(options, "auto");
  if (options.size() < carries.size())
    options.push_back("auto");
  for (StringRef option : options) {
    try {
      option == "auto" ? pairing.pairAutomatically() : pairing.pairByPattern(option);
    } catch (const Error &error) {
      fail<UsageError>("--carry '{0}': {1}", option, error.what());
    }
  }
  for (mlir::func::FuncOp function : functions)
    removeDeadOps(function);
}

} // namespace tenon
