// Encodes the wire format of onnx.proto. Each number is a field's there.

#include "formats/onnx/Writer.h"

#include "formats/Values.h"
#include "formats/onnx/Model.h"
#include "support/Error.h"
#include "support/OutputFile.h"

#include "llvm/Support/Path.h"

#include <protozero/pbf_writer.hpp>

namespace tenon::onnx {
namespace {

using Message = protozero::pbf_writer;
using Kind = AttributeProto::Kind;

/// Protobuf reads no message of 2 GB or more.
constexpr int64_t mostEmbeddedBytes = 1'800'000'000;
/// Shape inference cannot see external data, so what may hold sizes stays in the model.
constexpr size_t leastExternalBytes = 1024;
/// Before this version, each initializer had to be an input too.
constexpr int64_t leastIrVersion = 4;

void addText(Message &message, uint32_t field, StringRef text) {
  message.add_bytes(field, text.data(), text.size());
}

void addEntry(Message &parent, uint32_t field, StringRef key, StringRef value) {
  Message entry(parent, field);
  addText(entry, 1, key);
  addText(entry, 2, value);
}

int64_t integerOf(mlir::Attribute value) {
  auto integer = dyn_cast_or_null<mlir::IntegerAttr>(value);
  return integer ? integer.getValue().getSExtValue() : 0;
}

StringRef textOf(mlir::Operation *op, StringRef attribute) {
  auto text = op->getAttrOfType<mlir::StringAttr>(attribute);
  return text ? text.getValue() : "";
}

/// Elements of less than a byte, as a stream of bits with the lowest first.
std::string pack(const Array &array, int64_t bits) {
  std::string bytes(llvm::divideCeil(array.count() * bits, 8), '\0');
  for (int64_t bit : llvm::seq(array.count() * bits))
    if (array.get<uint8_t>(bit / bits) >> bit % bits & 1)
      bytes[bit / 8] = static_cast<char>(bytes[bit / 8] | 1 << bit % 8);
  return bytes;
}

void addType(Message &parent, uint32_t field, mlir::Type type, ArrayRef<std::string> dimNames) {
  Message message(parent, field);
  if (auto list = dyn_cast<torch::ListType>(type)) {
    Message sequence(message, 4);
    addType(sequence, 1, list.getContained(), dimNames);
  } else if (auto optional = dyn_cast<torch::OptionalType>(type)) {
    Message option(message, 9);
    addType(option, 1, optional.getContained(), dimNames);
  } else if (std::optional<torch::Declaration> declared = torch::declarationOf(type)) {
    Message tensor(message, 1);
    tensor.add_int64(1, declared->element);
    if (!declared->sizes)
      return;
    // A nested writer would drop an empty shape or dim, which has a meaning.
    std::string shape;
    for (auto [axis, size] : llvm::enumerate(*declared->sizes)) {
      std::string dim;
      if (size >= 0)
        Message(dim).add_int64(1, size);
      else if (axis < dimNames.size() && !dimNames[axis].empty())
        Message(dim).add_string(2, dimNames[axis]);
      Message(shape).add_message(1, dim);
    }
    tensor.add_message(2, shape);
  }
}

bool isDeclared(mlir::Value value) {
  std::optional<NamedDeclaration> declared = declarationOf(value);
  return declared && declared->element != 0;
}

/// The weight that `op` stands for, unless the file had it as a node.
torch::WeightAttr initializerOf(mlir::Operation *op) {
  if (textOf(op, "name") != "onnx.Constant" || op->hasAttr(torch::nodeNameAttribute))
    return nullptr;
  return op->getAttrOfType<torch::WeightAttr>((torch::onnxAttributePrefix + "value").str());
}

class Writer {
public:
  Writer(const Source &source, StringRef path)
      : source(source), function(modelOf(source)), names(function), path(path) {
    int64_t total = 0;
    function.walk([&](mlir::Operation *op) {
      if (torch::WeightAttr weight = initializerOf(op); weight && weight.getPosition() >= 0)
        total += source.weights[weight.getPosition()].bytes();
    });
    if (total > mostEmbeddedBytes) {
      check(path != "-", "a model of this size needs external data; write it to a file");
      data.emplace(path.str() + ".data");
    }
  }

  void write() {
    std::string bytes;
    Message model(bytes);
    model.add_int64(
        1, std::max(integerOf(function->getAttr("torch.onnx_meta.ir_version")), leastIrVersion));
    addText(model, 2, textOf(function, "torch.onnx_meta.producer_name"));
    addText(model, 3, textOf(function, "torch.onnx_meta.producer_version"));
    addGraph(model, 7, function.front());
    auto addOpset = [&](StringRef domain, mlir::Attribute version) {
      Message opset(model, 8);
      addText(opset, 1, domain);
      opset.add_int64(2, integerOf(version));
    };
    if (mlir::Attribute version = function->getAttr(torch::opsetAttribute))
      addOpset("", version);
    if (auto others = function->getAttrOfType<mlir::DictionaryAttr>(torch::opsetsAttribute))
      for (mlir::NamedAttribute other : others)
        addOpset(other.getName(), other.getValue());
    if (auto entries = function->getAttrOfType<mlir::ArrayAttr>(torch::metadataAttribute))
      for (auto entry : entries.getAsValueRange<mlir::StringAttr>())
        addText(model, 14, entry);

    OutputFile file(path);
    file.write(bytes);
    if (data)
      data->finish();
    file.finish();
  }

private:
  StringRef nameOf(mlir::Value value) const {
    return isa<torch::NoneType>(value.getType()) ? "" : names.of(value);
  }

  void addValue(Message &graph, uint32_t field, StringRef name, mlir::Value value) {
    Message info(graph, field);
    addText(info, 1, name);
    if (isDeclared(value))
      addType(info, 2, value.getType(), declarationOf(value)->dimNames);
  }

  void addGraph(Message &parent, uint32_t field, mlir::Block &block) {
    Message graph(parent, field);
    bool isMain = &block == &function.front();
    addText(graph, 2, isMain ? function.getName() : "body");
    for (mlir::Value argument : block.getArguments())
      addValue(graph, 11, nameOf(argument), argument);
    for (mlir::Operation &op : llvm::drop_end(block)) {
      if (op.getName().getStringRef() == torch::noneOp)
        continue;
      if (torch::WeightAttr weight = initializerOf(&op)) {
        addTensor(graph, 5, weight, nameOf(op.getResult(0)));
        continue;
      }
      addNode(graph, &op);
      for (mlir::Value result : op.getResults())
        if (isDeclared(result) && !llvm::is_contained(block.back().getOperands(), result))
          addValue(graph, 13, nameOf(result), result);
    }

    DenseSet<mlir::Value> returned;
    for (auto [position, value] : llvm::enumerate(block.back().getOperands())) {
      std::string name = isMain ? nameOfOutput(function, position) : nameOf(value).str();
      // A subgraph's output must come from a node of its own.
      mlir::Operation *maker = value.getDefiningOp();
      bool isOwn = maker && maker->getBlock() == &block && !initializerOf(maker);
      if (!isMain && (!isOwn || !returned.insert(value).second))
        name = names.add(name, value);
      if (name != nameOf(value)) {
        Message identity(graph, 1);
        addText(identity, 1, nameOf(value));
        addText(identity, 2, name);
        addText(identity, 4, "Identity");
      }
      addValue(graph, 12, name, value);
    }
  }

  void addNode(Message &graph, mlir::Operation *op) {
    StringRef type = textOf(op, "name");
    check(type.consume_front(torch::onnxOpPrefix), "{0} is no ONNX op", op->getName());
    Message node(graph, 1);
    for (mlir::Value operand : op->getOperands())
      addText(node, 1, nameOf(operand));
    for (mlir::Value result : op->getResults())
      addText(node, 2, nameOf(result));
    addText(node, 3, textOf(op, torch::nodeNameAttribute));
    addText(node, 4, type);
    addText(node, 7, textOf(op, torch::domainAttribute));
    for (mlir::NamedAttribute attribute : op->getAttrs()) {
      if (StringRef name = attribute.getName(); name.consume_front(torch::onnxAttributePrefix)) {
        Message message(node, 5);
        addText(message, 1, name);
        message.add_int64(20, static_cast<int64_t>(addContent(message, attribute.getValue())));
      }
    }
    auto given = op->getAttrOfType<mlir::ArrayAttr>(torch::subgraphNamesAttribute);
    for (auto [position, region] : llvm::enumerate(op->getRegions())) {
      Message message(node, 5);
      StringRef usual = type != "If" ? "body" : position == 0 ? "else_branch" : "then_branch";
      addText(message, 1, given ? cast<mlir::StringAttr>(given[position]).getValue() : usual);
      addGraph(message, 6, region.front());
      message.add_int64(20, static_cast<int64_t>(Kind::Graph));
    }
  }

  Kind addContent(Message &attribute, mlir::Attribute value, bool isListed = false) {
    if (auto real = dyn_cast<mlir::FloatAttr>(value)) {
      attribute.add_float(isListed ? 7 : 2, static_cast<float>(real.getValueAsDouble()));
      return isListed ? Kind::Floats : Kind::Float;
    }
    if (isa<mlir::IntegerAttr>(value)) {
      attribute.add_int64(isListed ? 8 : 3, integerOf(value));
      return isListed ? Kind::Integers : Kind::Integer;
    }
    if (auto text = dyn_cast<mlir::StringAttr>(value)) {
      addText(attribute, isListed ? 9 : 4, text);
      return isListed ? Kind::Strings : Kind::String;
    }
    if (auto weight = dyn_cast<torch::WeightAttr>(value)) {
      addTensor(attribute, 5, weight, "");
      return Kind::Tensor;
    }
    if (auto type = dyn_cast<mlir::TypeAttr>(value)) {
      addType(attribute, 14, type.getValue(), {});
      return Kind::Type;
    }
    auto list = dyn_cast<mlir::ArrayAttr>(value);
    check(list && !isListed, "ONNX has no attribute such as {0}", value);
    Kind kind = Kind::Integers;
    for (mlir::Attribute item : list)
      kind = addContent(attribute, item, true);
    return kind;
  }

  void addTensor(Message &parent, uint32_t field, torch::WeightAttr weight, StringRef name) {
    const torch::Declaration &declared = weight.getTensorType().getDeclaration();
    check(weight.getPosition() >= 0, "a constant of the type {0} cannot be written",
          weight.getTensorType());
    const Array &array = source.weights[weight.getPosition()];
    StringRef bytes(array.data(), array.bytes());
    std::optional<DType> dtype = dtypeNumbered(declared.element);
    if (!dtype) {
      // Of two names in a message, the last counts.
      std::string whole = bytes.str();
      Message renamed(whole);
      addText(renamed, 8, name);
      return parent.add_message(field, whole);
    }

    std::string packed;
    if (bitsOf(*dtype) < 8)
      bytes = packed = pack(array.viewed(*dtype, *declared.sizes), bitsOf(*dtype));
    Message tensor(parent, field);
    for (int64_t size : *declared.sizes)
      tensor.add_int64(1, size);
    tensor.add_int64(2, declared.element);
    addText(tensor, 8, name);
    if (!data || bytes.size() < leastExternalBytes)
      return addText(tensor, 9, bytes);
    addEntry(tensor, 13, "location", llvm::sys::path::filename(path).str() + ".data");
    addEntry(tensor, 13, "offset", std::to_string(dataBytes));
    addEntry(tensor, 13, "length", std::to_string(bytes.size()));
    tensor.add_int64(14, 1);
    data->write(bytes);
    dataBytes += bytes.size();
  }

  const Source &source;
  mlir::func::FuncOp function;
  ValueNames names;
  StringRef path;
  std::optional<OutputFile> data;
  size_t dataBytes = 0;
};

} // namespace

void writeModel(const Source &source, StringRef path) { Writer(source, path).write(); }

} // namespace tenon::onnx
