#include "formats/onnx/Model.h"

#include <map>

namespace tenon::onnx {
namespace {

class Counter {
public:
  explicit Counter(const ModelProto &model) {
    for (const FunctionProto &function : model.functions)
      functions[{function.domain, function.name, function.overload}] = {&function.body};
  }

  int64_t count(const GraphProto &graph, int64_t depth) {
    // The reader refuses this, and says why.
    if (depth > deepestNesting)
      return 0;
    int64_t total = std::ssize(graph.nodes);
    for (const NodeProto &node : graph.nodes) {
      for (const AttributeProto &attribute : node.attributes)
        if (attribute.graph)
          total += count(*attribute.graph, depth + 1);
      if (auto found = functions.find({node.domain, node.op, node.overload});
          found != functions.end()) {
        Function &function = found->second;
        if (const GraphProto *body = std::exchange(function.uncounted, nullptr))
          function.nodes = count(*body, depth + 1);
        total += function.nodes;
      }
    }
    return std::min(total, mostNodes + 1);
  }

private:
  struct Function {
    const GraphProto *uncounted;
    int64_t nodes = 0;
  };

  std::map<std::tuple<StringRef, StringRef, StringRef>, Function> functions;
};

} // namespace

int64_t countNodes(const ModelProto &model) { return Counter(model).count(model.graph, 0); }

} // namespace tenon::onnx
