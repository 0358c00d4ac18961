// Decodes the wire format of onnx.proto. Each `case` is a field's number there.

#include "formats/onnx/Fields.h"
#include "formats/onnx/Model.h"

namespace tenon::onnx {
namespace {

GraphProto decodeGraph(StringRef bytes, int64_t depth);

template <typename T> std::shared_ptr<T> share(T value) {
  return std::make_shared<T>(std::move(value));
}

StringRef domainNamed(StringRef name) { return name == "ai.onnx" ? "" : name; }

std::pair<StringRef, StringRef> decodeEntry(StringRef bytes) {
  std::pair<StringRef, StringRef> entry;
  for (Fields fields(bytes); fields.next();)
    if (fields.number() <= 2)
      (fields.number() == 1 ? entry.first : entry.second) = fields.bytes();
  return entry;
}

TensorProto decodeTensor(StringRef bytes) {
  TensorProto tensor{.message = bytes};
  for (Fields fields(bytes); fields.next();) {
    switch (fields.number()) {
      // clang-format off
    case 1: fields.addIntegers(tensor.sizes); break;
    case 2: tensor.element = fields.integer(); break;
    case 8: tensor.name = fields.bytes(); break;
    case 9: tensor.raw = fields.bytes(); break;
    case 13: tensor.externalData.push_back(decodeEntry(fields.bytes())); break;
    case 14: tensor.isExternal = fields.integer() == 1; break;
      // clang-format on
    }
  }
  return tensor;
}

TensorProto decodeSparseTensor(StringRef bytes) {
  TensorProto tensor;
  tensor.sparseParts.resize(2);
  for (Fields fields(bytes); fields.next();) {
    if (fields.number() <= 2)
      tensor.sparseParts[fields.number() - 1] = decodeTensor(fields.bytes());
    else if (fields.number() == 3)
      fields.addIntegers(tensor.sizes);
  }
  tensor.name = tensor.sparseParts[0].name;
  tensor.element = tensor.sparseParts[0].element;
  return tensor;
}

void decodeShape(StringRef bytes, TypeProto &type) {
  type.sizes.emplace();
  type.dimNames.clear();
  for (Fields dims(bytes); dims.next();) {
    if (dims.number() != 1)
      continue;
    int64_t &size = type.sizes->emplace_back(-1);
    StringRef &name = type.dimNames.emplace_back();
    for (Fields fields(dims.bytes()); fields.next();) {
      if (fields.number() == 1)
        size = std::max<int64_t>(fields.integer(), -1);
      else if (fields.number() == 2)
        name = fields.bytes();
    }
  }
}

void decodeType(StringRef bytes, TypeProto &type) {
  using Wrapper = TypeProto::Wrapper;
  check(std::ssize(type.wrappers) < deepestNesting, "a type is nested too deeply");
  for (Fields kinds(bytes); kinds.next();) {
    uint32_t kind = kinds.number();
    if (kind == 1) {
      for (Fields fields(kinds.bytes()); fields.next();) {
        if (fields.number() == 1)
          type.element = fields.integer();
        else if (fields.number() == 2)
          decodeShape(fields.bytes(), type);
      }
    } else if (kind == 4 || kind == 9) {
      type.wrappers.push_back(kind == 4 ? Wrapper::Sequence : Wrapper::Optional);
      for (Fields fields(kinds.bytes()); fields.next();)
        if (fields.number() == 1)
          decodeType(fields.bytes(), type);
    } else if (kind == 5 || kind == 7 || kind == 8) {
      type.wrappers.push_back(Wrapper::Other);
    }
  }
}

ValueInfoProto decodeValueInfo(StringRef bytes) {
  ValueInfoProto value;
  for (Fields fields(bytes); fields.next();) {
    if (fields.number() == 1)
      value.name = fields.bytes();
    else if (fields.number() == 2)
      decodeType(fields.bytes(), value.type);
  }
  return value;
}

AttributeProto decodeAttribute(StringRef bytes, int64_t depth) {
  using Kind = AttributeProto::Kind;
  AttributeProto attribute;
  // The oldest files give no type, and only the field that is set tells it.
  Kind seen = Kind::Undefined;
  for (Fields fields(bytes); fields.next();) {
    uint32_t number = fields.number();
    if (number >= 2 && number <= 9)
      seen = static_cast<Kind>(number - 1);
    switch (number) {
      // clang-format off
    case 1: attribute.name = fields.bytes(); break;
    case 2: case 7: fields.addFloats(attribute.floats); break;
    case 3: case 8: fields.addIntegers(attribute.integers); break;
    case 4: case 9: attribute.strings.push_back(fields.bytes()); break;
    case 5: attribute.tensor = share(decodeTensor(fields.bytes())); break;
    case 6: attribute.graph = share(decodeGraph(fields.bytes(), depth + 1)); break;
    case 14: decodeType(fields.bytes(), *(attribute.type = std::make_shared<TypeProto>())); break;
    case 20: attribute.kind = static_cast<Kind>(fields.integer()); break;
    case 21: attribute.reference = fields.bytes(); break;
    case 22: attribute.tensor = share(decodeSparseTensor(fields.bytes())); break;
      // clang-format on
    }
  }
  if (attribute.kind == Kind::Undefined)
    attribute.kind = seen;
  return attribute;
}

NodeProto decodeNode(StringRef bytes, int64_t depth) {
  NodeProto node;
  for (Fields fields(bytes); fields.next();) {
    switch (fields.number()) {
      // clang-format off
    case 1: node.inputs.push_back(fields.bytes()); break;
    case 2: node.outputs.push_back(fields.bytes()); break;
    case 3: node.name = fields.bytes(); break;
    case 4: node.op = fields.bytes(); break;
    case 5: node.attributes.push_back(decodeAttribute(fields.bytes(), depth)); break;
    case 7: node.domain = domainNamed(fields.bytes()); break;
    case 8: node.overload = fields.bytes(); break;
      // clang-format on
    }
  }
  return node;
}

GraphProto decodeGraph(StringRef bytes, int64_t depth) {
  check(depth <= deepestNesting, "its subgraphs are nested more than {0} deep", deepestNesting);
  GraphProto graph;
  for (Fields fields(bytes); fields.next();) {
    switch (fields.number()) {
      // clang-format off
    case 1: graph.nodes.push_back(decodeNode(fields.bytes(), depth)); break;
    case 5: graph.initializers.push_back(decodeTensor(fields.bytes())); break;
    case 11: graph.inputs.push_back(decodeValueInfo(fields.bytes())); break;
    case 12: graph.outputs.push_back(decodeValueInfo(fields.bytes())); break;
    case 13: graph.values.push_back(decodeValueInfo(fields.bytes())); break;
    case 15: graph.initializers.push_back(decodeSparseTensor(fields.bytes())); break;
      // clang-format on
    }
  }
  return graph;
}

Opset decodeOpset(StringRef bytes) {
  Opset opset;
  for (Fields fields(bytes); fields.next();) {
    if (fields.number() == 1)
      opset.domain = domainNamed(fields.bytes());
    else if (fields.number() == 2)
      opset.version = fields.integer();
  }
  return opset;
}

FunctionProto decodeFunction(StringRef bytes) {
  FunctionProto function;
  function.message = bytes;
  for (Fields fields(bytes); fields.next();) {
    switch (fields.number()) {
      // clang-format off
    case 1: function.name = fields.bytes(); break;
    case 4: function.body.inputs.push_back({fields.bytes()}); break;
    case 5: function.body.outputs.push_back({fields.bytes()}); break;
    case 6: function.attributes.push_back(fields.bytes()); break;
    case 7: function.body.nodes.push_back(decodeNode(fields.bytes(), 0)); break;
    case 9: function.opsets.push_back(decodeOpset(fields.bytes())); break;
    case 10: function.domain = domainNamed(fields.bytes()); break;
    case 11: function.defaults.push_back(decodeAttribute(fields.bytes(), 0)); break;
    case 13: function.overload = fields.bytes(); break;
      // clang-format on
    }
  }
  return function;
}

} // namespace

ModelProto decodeModel(StringRef bytes) {
  ModelProto model;
  std::optional<StringRef> graph;
  try {
    for (Fields fields(bytes); fields.next();) {
      switch (fields.number()) {
        // clang-format off
      case 1: model.irVersion = fields.integer(); break;
      case 2: model.producerName = fields.bytes(); break;
      case 3: model.producerVersion = fields.bytes(); break;
      case 7: graph = fields.bytes(); break;
      case 8: model.opsets.push_back(decodeOpset(fields.bytes())); break;
      case 14: model.metadata.push_back(fields.bytes()); break;
      case 25: model.functions.push_back(decodeFunction(fields.bytes())); break;
        // clang-format on
      }
    }
    if (graph)
      model.graph = decodeGraph(*graph, 0);
  } catch (const protozero::exception &error) {
    check(model.irVersion != 0,
          "it is not a valid ONNX model, nor any other model that Tenon reads");
    if (!graph && dynamic_cast<const protozero::end_of_buffer_exception *>(&error))
      fail("the ONNX model is incomplete: it ends after {0} bytes; was its download cut off?",
           bytes.size());
    fail("the ONNX model is corrupt or incomplete: it is not a valid protobuf message");
  }
  check(graph.has_value(), "it is not a valid ONNX model, or is incomplete: it has no graph");
  // The opsets follow the graph, so a file can be cut off between them.
  check(!model.opsets.empty() || model.irVersion < 3,
        "the ONNX model is incomplete: it names no opset");
  return model;
}

} // namespace tenon::onnx
