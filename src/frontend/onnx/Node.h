#pragma once

#include "frontend/ops/Value.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"

#include <functional>
#include <variant>

namespace tenon::onnx {

using Reals = SmallVector<double, 4>;
using Texts = SmallVector<StringRef, 4>;

/// A tensor's type, or that of a sequence's tensors, as an attribute.
struct Type {
  DType dtype;
  int64_t rank;
  bool isSequence;
};

/// An empty list is `Sizes`, whatever it was meant to hold.
using Attribute = std::variant<int64_t, double, StringRef, Sizes, Reals, Texts, Array, Type>;

/// Builds a subgraph's nodes, each time that it is called.
using Subgraph = std::function<Values(ArrayRef<Value>)>;

/// What a rule sees of a node. An input or attribute that is missing, or of the wrong kind, throws
/// an `Error`. So does, afterwards, one that the rule has neither read nor ignored.
struct Node {
  /// The version of the op's domain.
  int64_t opset = 0;
  /// Tells it from the model's other nodes.
  int64_t number = 0;
  /// The model's state of random numbers: see `drawsName`.
  Tensor draws;
  /// Whether only a few nodes lie between it and the model's outputs.
  bool isNearEnd = false;
  Values inputs;
  SmallVector<bool> outputIsNamed;
  /// What the file says of its first output. It is for ranks that nothing else decides.
  std::optional<int64_t> declaredRank;
  llvm::StringMap<Attribute> attributes;
  /// In the alphabetical order of their attributes' names. Such an attribute holds the position.
  std::vector<Subgraph> subgraphs;
  /// What the rule has asked for, whether or not the node has it.
  mutable llvm::StringSet<> readAttributes;
  mutable SmallVector<size_t> readInputs;

  /// For attributes and inputs that are known not to change what this node means.
  void ignore(ArrayRef<StringRef> names) const { readAttributes.insert_range(names); }
  void ignoreInputs(ArrayRef<size_t> positions) const { llvm::append_range(readInputs, positions); }
  void refuseUnreadAttributes() const;
  void refuseUnreadInputs() const;

  const Value &value(size_t position) const;
  /// All inputs, omitted ones too.
  Values values() const;
  Tensor operator[](size_t position) const;
  /// Absent if the node omits it.
  Tensor optional(size_t position) const;
  /// The second input of a binary op. Before opset 7 an attribute may say where its axes start.
  Tensor right() const;
  /// An input that must have the rank `rank`.
  Tensor ranked(size_t position, int64_t rank) const;
  /// An input of one element, as a scalar. Absent if the node omits it.
  Tensor optionalScalar(size_t position) const;
  Tensor scalar(size_t position) const;
  /// All inputs, of which there is at least one.
  Tensors tensors() const;
  Sequence sequence(size_t position) const;
  const Subgraph &subgraph(size_t position) const;

  int64_t outputCount() const { return std::ssize(outputIsNamed); }
  bool wants(int64_t output) const { return output < outputCount() && outputIsNamed[output]; }

  bool has(StringRef name) const { return attributes.contains(name); }
  int64_t integer(StringRef name, std::optional<int64_t> otherwise = {}) const;
  /// An integer that is a size or a count: at least 1, and small enough to compute with.
  int64_t positive(StringRef name, std::optional<int64_t> otherwise = {}) const;
  bool flag(StringRef name, bool otherwise = false) const { return integer(name, otherwise) != 0; }
  double real(StringRef name, std::optional<double> otherwise = {}) const;
  StringRef text(StringRef name, std::optional<StringRef> otherwise = {}) const;
  /// A dtype that can be computed on.
  DType dtype(StringRef name, std::optional<DType> otherwise = {}) const;
  /// A dtype that may be narrow.
  DType anyDType(StringRef name, std::optional<DType> otherwise = {}) const;
  Array array(StringRef name) const;
  Type type(StringRef name) const;
  // A list that the node lacks is empty.
  Sizes integers(StringRef name) const;
  Reals reals(StringRef name) const;
  Texts texts(StringRef name) const;
  /// A list of `count` integers, or else `count` times `otherwise`.
  Sizes integers(StringRef name, int64_t count, int64_t otherwise) const;

  /// The integers that old opsets have as an attribute and new ones as an input, as a vector.
  /// Absent if the node has neither.
  Tensor listOrInput(StringRef name, size_t position) const;
  Tensor requiredList(StringRef name, size_t position) const;

  /// The most axes that its first output can have, where a list of dynamic length decides that.
  int64_t mostRank() const;
  /// The entries of `list`, which is the shape of its first output.
  Dims outputShape(Tensor list) const;

  /// The first output of `op`, with this node's attributes and other inputs.
  Tensor applyAs(StringRef op, Values operands) const;

  /// The meaning of a string attribute. The first of `meanings` is the default.
  template <typename T>
  T choice(StringRef name, std::initializer_list<std::pair<StringRef, T>> meanings) const {
    StringRef word = text(name, meanings.begin()->first);
    for (const auto &[spelling, meaning] : meanings)
      if (word == spelling)
        return meaning;
    fail("the attribute '{0}' is '{1}', and must be one of {2}", name, word,
         bracketed(llvm::make_first_range(meanings)));
  }
};

} // namespace tenon::onnx
