/// The messages of onnx.proto that Tenon reads. Every string points into the mapped file.

#pragma once

#include "support/Array.h"
#include "support/Limits.h"

#include <memory>
#include <vector>

namespace tenon::onnx {

struct TensorProto {
  StringRef name;
  int64_t element = 0;
  Sizes sizes;
  /// The whole message, where the typed data fields are read when they are needed.
  StringRef message;
  std::optional<StringRef> raw;
  bool isExternal = false;
  SmallVector<std::pair<StringRef, StringRef>, 0> externalData;
  /// Of a sparse tensor: its values and their indices.
  std::vector<TensorProto> sparseParts;
};

struct TypeProto {
  enum class Wrapper : uint8_t { Sequence, Optional, Other };

  /// What holds the tensor, outermost first.
  SmallVector<Wrapper, 2> wrappers;
  int64_t element = 0;
  /// A size that is not given is -1.
  std::optional<Sizes> sizes;
  SmallVector<StringRef, 4> dimNames;
};

struct ValueInfoProto {
  StringRef name;
  TypeProto type;
};

struct GraphProto;

struct AttributeProto {
  /// With the numbers of `AttributeProto.AttributeType`.
  enum class Kind : uint8_t {
    Undefined = 0,
    Float = 1,
    Integer = 2,
    String = 3,
    Tensor = 4,
    Graph = 5,
    Floats = 6,
    Integers = 7,
    Strings = 8,
    SparseTensor = 11,
    Type = 13,
  };

  StringRef name;
  /// In a function: the caller's attribute that gives the value.
  StringRef reference;
  Kind kind = Kind::Undefined;
  /// A single value is the last of its list, and is zero if the list is empty.
  std::vector<float> floats;
  std::vector<int64_t> integers;
  std::vector<StringRef> strings;
  std::shared_ptr<TensorProto> tensor;
  std::shared_ptr<GraphProto> graph;
  std::shared_ptr<TypeProto> type;
};

struct NodeProto {
  StringRef name;
  StringRef op;
  /// Empty for the default domain, however the file spells it.
  StringRef domain;
  StringRef overload;
  SmallVector<StringRef, 3> inputs;
  SmallVector<StringRef, 1> outputs;
  std::vector<AttributeProto> attributes;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  std::vector<ValueInfoProto> values;
};

struct Opset {
  StringRef domain;
  int64_t version = 0;

  bool operator==(const Opset &) const = default;
};

struct FunctionProto {
  StringRef name;
  StringRef domain;
  StringRef overload;
  GraphProto body;
  /// Those without a default.
  std::vector<StringRef> attributes;
  std::vector<AttributeProto> defaults;
  std::vector<Opset> opsets;
  /// The whole message, by which two definitions are compared.
  StringRef message;
};

struct ModelProto {
  int64_t irVersion = 0;
  StringRef producerName;
  StringRef producerVersion;
  std::vector<Opset> opsets;
  GraphProto graph;
  std::vector<FunctionProto> functions;
  /// Whole messages.
  std::vector<StringRef> metadata;
};

/// Throws an `Error` if the bytes are no whole model.
ModelProto decodeModel(StringRef bytes);

/// With each call of a function written out, but no more than one above `mostNodes`.
int64_t countNodes(const ModelProto &model);

/// Such as `MatMul node 'fc1'`. A node without a name is known by its first output.
std::string describe(const NodeProto &node);

/// The nodes of `graph`, each after those that it depends on and otherwise in the file's order.
std::vector<const NodeProto *> sortNodes(const GraphProto &graph);

} // namespace tenon::onnx
