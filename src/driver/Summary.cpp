#include "driver/Summary.h"

#include "core/ir/State.h"
#include "cpu/program/Work.h"
#include "tenon/abi.h"
#include "transforms/Traversal.h"

namespace tenon {
namespace {

namespace json = llvm::json;

Port portOf(mlir::Value value, mlir::StringAttr name, StringRef kind, unsigned position) {
  Port port{name ? name.str() : tenon::format("{0}{1}", kind, position), dtypeOf(value)};
  for (Dim dim : shapeOf(value))
    port.shape.push_back(dim.str());
  return port;
}

json::Object objectOf(const Port &port) {
  return json::Object{{"name", asJsonText(port.name)},
                      {"dtype", nameOf(port.dtype)},
                      {"shape", json::Array(llvm::map_range(port.shape, asJsonText))}};
}

json::Object objectOf(const std::map<std::string, int64_t> &counts) {
  json::Object object;
  for (const auto &[name, count] : counts)
    object[asJsonText(name)] = count;
  return object;
}

bool isState(const Port &input) { return input.initialOffset || input.isCarried; }

StringRef updateOf(const Port &result, const Port &state) {
  if (state.appendAxis)
    return state.slides ? "slid in place" : "appended in place";
  return result.isUnchanged ? "unchanged" : result.isInPlace ? "written in place" : "replaced";
}

json::Value treeOf(Dim dim);

json::Value treeOf(StringRef operation, ArrayRef<Dim> operands) {
  json::Array tree{operation};
  for (Dim operand : operands)
    tree.push_back(treeOf(operand));
  return tree;
}

/// A number, a symbol, or a list of an operation and its operands.
json::Value treeOf(Dim dim) {
  switch (dim.kind()) {
  case Dim::Kind::Symbol:
    return asJsonText(dim.str());
  case Dim::Kind::FloorDiv:
    return treeOf("/", dim.operands());
  case Dim::Kind::Min:
    return treeOf("min", dim.operands());
  case Dim::Kind::Max:
    return treeOf("max", dim.operands());
  case Dim::Kind::Broadcast:
    return treeOf("broadcast", dim.operands());
  case Dim::Kind::Select:
    return treeOf("select", dim.operands());
  case Dim::Kind::Sum:
    break;
  }
  if (dim.constant())
    return dim.offset();
  json::Array sum{"+", dim.offset()};
  for (const Term &term : dim.terms()) {
    Dims factors = {term.coefficient};
    llvm::append_range(factors, term.factors);
    sum.push_back(treeOf("*", factors));
  }
  return sum;
}

json::Object objectOf(const cpu::Work &work) {
  return json::Object{
      {"family", work.family},
      {"arithmetic", work.arithmetic},
      {"rounded", json::Array(llvm::map_range(work.rounded, asJsonText))},
      {"nodes", json::Array(llvm::map_range(work.nodes, asJsonText))},
      {"shape", json::Array(llvm::map_range(work.shape, [](Dim dim) { return treeOf(dim); }))},
      {"flops", treeOf(work.flops)},
      {"bytes", treeOf(work.bytes)}};
}

} // namespace

std::string asJsonText(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

std::vector<Port> inputsOf(mlir::func::FuncOp function) {
  std::vector<Port> ports;
  for (auto [position, value] : llvm::enumerate(function.getArguments()))
    ports.push_back(portOf(value,
                           function.getArgAttrOfType<mlir::StringAttr>(position, nameAttribute),
                           "input", position));
  return ports;
}

std::vector<Port> outputsOf(mlir::func::FuncOp function) {
  std::vector<Port> ports;
  for (auto [position, value] : llvm::enumerate(yieldedBy(function.getBody())))
    ports.push_back(portOf(value,
                           function.getResultAttrOfType<mlir::StringAttr>(position, nameAttribute),
                           "output", position));
  for (auto [position, port] : llvm::enumerate(ports))
    port.writes = writtenBy(function, position);
  return ports;
}

Summary::Summary(StringRef text) {
  if (auto earlier = llvm::expectedToOptional(json::parse(text)); earlier && earlier->getAsObject())
    fields = std::move(*earlier->getAsObject());
}

void Summary::addCensus(const Census &census) {
  json::Array unsupported;
  for (const Census::Unsupported &entry : census.unsupported)
    unsupported.push_back(json::Object{
        {"op", asJsonText(entry.op)}, {"node", asJsonText(entry.node)}, {"count", entry.count}});
  fields["source_ops"] = objectOf(census.ops);
  fields["unsupported"] = std::move(unsupported);
}

void Summary::addPorts(const EntryPoint &entry, ArrayRef<EntryPoint> all) {
  json::Array inputs, state, made, outputs;
  std::vector<json::Object> described;
  for (const Port &port : entry.inputs) {
    described.push_back(objectOf(port));
    if (port.isCarried)
      described.back()["carried"] = true;
  }
  for (const Port &port : entry.outputs) {
    if (!port.writes && !port.isCarried)
      outputs.push_back(objectOf(port));
    else if (!port.writes)
      made.push_back(objectOf(port));
    else if (const Port &target = entry.inputs[*port.writes]; !isState(target))
      described[*port.writes]["written"] = true;
    else
      for (auto [input, object] : llvm::zip_equal(entry.inputs, described))
        if (isState(input) && input.name == target.name) {
          object["update"] = updateOf(port, target);
          if (target.appendAxis)
            object["append_axis"] = *target.appendAxis;
        }
  }
  for (auto [port, object] : llvm::zip_equal(entry.inputs, described))
    if (!port.appendAxis && !port.isRandom)
      (isState(port) ? state : inputs).push_back(std::move(object));
  if (all.size() > 1) {
    fields["entry"] = asJsonText(entry.name);
    fields["entries"] =
        json::Array(llvm::map_range(all, [](auto &each) { return asJsonText(each.name); }));
  }
  fields["inputs"] = std::move(inputs);
  fields["outputs"] = std::move(outputs);
  if (!state.empty())
    fields["state"] = std::move(state);
  if (!made.empty())
    fields["state_made"] = std::move(made);
  if (!entry.convention.generation.empty())
    fields["generation"] = asJsonText(entry.convention.generation);
}

void Summary::addCore(mlir::func::FuncOp function) {
  json::Array requirements;
  std::map<std::string, int64_t> counts;
  for (mlir::Operation *op : tensorOpsOf(function)) {
    if (auto requirement = dyn_cast<RequireOp>(op); requirement && requirement.isOnInputs())
      requirements.push_back(
          json::Object{{"condition", asJsonText(format("{0}", requirement.getCondition()))},
                       {"node", asJsonText(describe(op->getLoc()))}});
    else if (!op->hasTrait<mlir::OpTrait::IsTerminator>())
      ++counts[op->getName().stripDialect().str()];
  }
  fields["requirements"] = std::move(requirements);
  fields["core_ops"] = objectOf(counts);
}

void Summary::addProgram(mlir::func::FuncOp function, const cpu::Target &target,
                         const Artifact &artifact, Dim arenaBytes) {
  std::map<std::string, int64_t> kernels;
  json::Array program;
  for (const cpu::Work &work : cpu::listWork(function, target)) {
    ++kernels[work.family.str()];
    program.push_back(objectOf(work));
  }
  fields["program"] = std::move(program);
  fields["kernels"] = objectOf(kernels);
  fields["weight_bytes"] = artifact.weightBytes;
  fields["arena_bytes"] = asJsonText(arenaBytes.str());
  std::string targets = artifact.cpu;
  for (const Variant &variant : artifact.variants)
    targets += "," + variant.cpu;
  fields["target"] = targets;
}

std::string Summary::str() const { return format("{0}", json::Value(json::Object(fields))); }

} // namespace tenon
