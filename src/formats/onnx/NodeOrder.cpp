#include "formats/onnx/Model.h"
#include "support/Error.h"

#include <queue>

namespace tenon::onnx {
namespace {

/// Adds the names that `node` reads, with those that its subgraphs take from outside.
void addReads(const NodeProto &node, SmallVector<StringRef> &reads) {
  llvm::append_range(reads, node.inputs);
  for (const AttributeProto &attribute : node.attributes) {
    if (!attribute.graph)
      continue;
    const GraphProto &graph = *attribute.graph;
    DenseSet<StringRef> own;
    SmallVector<StringRef> inner;
    for (const ValueInfoProto &input : graph.inputs)
      own.insert(input.name);
    for (const TensorProto &initializer : graph.initializers)
      own.insert(initializer.name);
    for (const NodeProto &nested : graph.nodes) {
      own.insert_range(nested.outputs);
      addReads(nested, inner);
    }
    for (const ValueInfoProto &output : graph.outputs)
      inner.push_back(output.name);
    llvm::copy_if(inner, std::back_inserter(reads),
                  [&](StringRef name) { return own.insert(name).second; });
  }
}

} // namespace

std::string describe(const NodeProto &node) {
  if (!node.name.empty())
    return tenon::format("{0} node '{1}'", node.op, node.name);
  for (StringRef output : node.outputs)
    if (!output.empty())
      return tenon::format("{0} node with output '{1}'", node.op, output);
  return tenon::format("{0} node", node.op);
}

std::vector<const NodeProto *> sortNodes(const GraphProto &graph) {
  size_t count = graph.nodes.size();
  DenseMap<StringRef, size_t> makers;
  for (auto [position, node] : llvm::enumerate(graph.nodes))
    for (StringRef output : node.outputs)
      if (!output.empty() && !makers.try_emplace(output, position).second)
        fail("{0} gives '{1}', and so does {2}", describe(node), output,
             describe(graph.nodes[makers[output]]));

  std::vector<SmallVector<size_t, 2>> readers(count);
  std::vector<int64_t> waiting(count);
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (auto [position, node] : llvm::enumerate(graph.nodes)) {
    SmallVector<StringRef> reads;
    addReads(node, reads);
    for (StringRef name : reads) {
      if (auto maker = makers.find(name); maker != makers.end()) {
        readers[maker->second].push_back(position);
        ++waiting[position];
      }
    }
    if (waiting[position] == 0)
      ready.push(position);
  }

  std::vector<const NodeProto *> order;
  while (!ready.empty()) {
    size_t position = ready.top();
    ready.pop();
    order.push_back(&graph.nodes[position]);
    for (size_t reader : readers[position])
      if (--waiting[reader] == 0)
        ready.push(reader);
  }
  for (auto [node, missing] : llvm::zip(graph.nodes, waiting))
    if (missing != 0)
      fail("the graph has a cycle, on which {0} depends", describe(node));
  return order;
}

} // namespace tenon::onnx
