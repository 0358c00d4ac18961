#include "frontend/aten/memory/Alias.h"

#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

thread_local Memory *newest = nullptr;

[[noreturn]] void refuseDoubt(StringRef reason) {
  fail("it reads a tensor that an earlier write may or may not have reached, since {0}; call "
       ".clone() on the tensor before writing to it",
       reason);
}

using ViewChain = ArrayRef<std::shared_ptr<const View>>;

Tensor readThrough(ViewChain chain, Tensor base) {
  for (const auto &view : chain)
    base = view->read(base);
  return base;
}

/// `base` with `part` in place of what `chain` views of it. That takes one pass over `part`,
/// however long the chain: the rest stays in place.
Tensor overwritten(Tensor base, ViewChain chain, Tensor part) {
  part = bitcast(part, base.dtype());
  bool mayOverlap = llvm::any_of(chain, [](const auto &view) { return view->mayOverlap; });
  auto step = [&](Tensor, Index index) -> Write {
    Dims place(index);
    for (const auto &view : llvm::reverse(chain))
      place = llvm::map_to_vector<4>(view->source(place), simplify);
    return {place, part.at(index)};
  };
  return update(base, part.shape(), axisRange(0, mayOverlap ? 0 : part.rank()), step);
}

} // namespace

Alias::Alias(Tensor value, const std::optional<Axes> &order)
    : storage(std::make_shared<Storage>(value, order)), birth(storage->birth), type(value.dtype()),
      sizes(value.shape()), known(value), knownVersion(storage->version) {
  if (order && Memory::current().tracksLayouts)
    layout = Layout::dense(sizes, *order);
}

int64_t Alias::axis(int64_t axis) const {
  return normalizeAxis(axis, std::max<int64_t>(rank(), 1));
}

Tensor Alias::read() const {
  if (knownVersion == storage->version)
    return known;
  return readThrough(views, storage->read());
}

void Alias::write(Tensor part) const {
  part = withShape(part, shape());
  for (ViewChain chain = views; !chain.empty();) {
    if (chain.back()->undo) {
      part = chain.consume_back()->undo(part);
      continue;
    }
    ViewChain indexed = chain;
    while (!chain.empty() && chain.back()->source)
      chain = chain.drop_back();
    part = overwritten(readThrough(chain, storage->read()), indexed.drop_front(chain.size()), part);
  }
  storage->write(part);
}

Alias Alias::viewed(View view, function_ref<void(Layout &)> rearrange) const {
  Alias result = *this;
  result.birth = Memory::current().tick();
  result.known = view.read(read());
  result.knownVersion = storage->version;
  result.type = result.known.dtype();
  result.sizes = result.known.shape();
  result.views.push_back(std::make_shared<View>(std::move(view)));
  if (result.layout)
    rearrange(*result.layout);
  return result;
}

Alias Alias::pairedWith(const Alias &second) const {
  std::array chains{views, second.views};
  auto read = [=](Tensor base) {
    return stack({readThrough(chains[0], base), readThrough(chains[1], base)}, -1);
  };
  auto source = [=](Index index) {
    SmallVector<Dims, 2> places(2, Dims(index.drop_back()));
    for (auto [place, chain] : llvm::zip(places, chains))
      for (const auto &view : llvm::reverse(chain)) {
        check(bool(view->source), "it writes to a complex view of elements of another width");
        place = view->source(place);
      }
    for (auto [first, other] : llvm::zip(places[0], places[1]))
      first = first + index.back() * (other - first);
    return places[0];
  };
  bool mayOverlap = llvm::any_of(views, [](const auto &view) { return view->mayOverlap; });
  Alias result = whole().viewed({read, source, nullptr, mayOverlap}, [](Layout &) {});
  result.layout = second.layout ? layout : std::nullopt;
  if (result.layout) {
    result.layout->strides.push_back(second.layout->offset - layout->offset);
    if (result.layout->depths)
      result.layout->depths->push_back(std::numeric_limits<int32_t>::max());
  }
  return result;
}

Alias Alias::whole() const {
  Alias result(storage->read(), storage->order);
  result.storage = storage;
  result.knownVersion = storage->version;
  return result;
}

Alias Alias::detached() const {
  Alias result = *this;
  result.known = read();
  result.storage = std::make_shared<Storage>(storage->read(), storage->order);
  result.knownVersion = result.birth = result.storage->birth;
  return result;
}

bool Alias::isRearrangement() const {
  return llvm::all_of(views, [](const auto &view) { return bool(view->undo); });
}

std::vector<Alias> Alias::sourcesBefore(int64_t time) const {
  std::vector<Alias> sources;
  DenseSet<const Storage *> seen;
  for (SmallVector<const Alias *> pending{this}; !pending.empty();) {
    const Alias *next = pending.pop_back_val();
    if (!seen.insert(next->storage.get()).second)
      continue;
    if (next->storage->birth < time)
      sources.push_back(*next);
    else
      for (const Storage::Link &link : next->storage->links)
        pending.push_back(&link.other);
  }
  return sources;
}

//===--- Storage ------------------------------------------------------------------------------===//

Storage::Storage(Tensor value, std::optional<Axes> order)
    : value(value), order(std::move(order)), birth(Memory::current().tick()), version(birth) {}

void Storage::sharesIf(const Alias &other, Tensor condition) {
  link({other, condition, "", other.storage->version});
}

void Storage::mayShare(const Alias &other, StringRef reason) {
  link({other, {}, reason.str(), other.storage->version});
}

void Storage::link(Link link) {
  if (!Memory::current().tracksLayouts)
    return;
  link.other.storage->dependents.push_back(weak_from_this());
  links.push_back(std::move(link));
}

void Storage::requireOwnMemory() const {
  for (const Link &link : links) {
    check(bool(link.condition), "it depends on where its input lies in memory, and {0}",
          link.reason);
    if (!link.other.isRearrangement())
      require(eq(bind(link.condition), 0),
              "at these sizes its input is a view and no copy; call .clone() on that first");
  }
}

Tensor Storage::read() const {
  if (!doubtful.empty())
    refuseDoubt(doubtful);
  Tensor current = value;
  for (const Link &link : links) {
    if (link.seen == link.other.storage->version)
      continue;
    if (!link.condition)
      refuseDoubt(link.reason);
    current = where(link.condition, link.other.read(), current);
  }
  return current;
}

void Storage::write(Tensor newValue) {
  assign(withShape(newValue, value.shape()));
  for (Link &link : links) {
    if (link.condition)
      link.other.write(where(link.condition, value, link.other.read()));
    else
      link.other.storage->doubt(link.reason, Memory::current().tick());
  }
  for (Link &link : links)
    link.seen = link.other.storage->version;
}

void Storage::assign(Tensor newValue) {
  Memory &memory = Memory::current();
  if (memory.isOuter(birth) && llvm::none_of(memory.journal->entries, [&](const auto &entry) {
        return entry.storage.get() == this;
      }))
    memory.journal->entries.push_back({shared_from_this(), value});
  value = newValue;
  touch(memory.tick());
}

void Storage::touch(int64_t time) {
  if (std::exchange(version, time) == time)
    return;
  for (const std::weak_ptr<Storage> &dependent : dependents)
    if (std::shared_ptr<Storage> alive = dependent.lock())
      alive->touch(time);
}

void Storage::doubt(StringRef reason, int64_t time) {
  touch(time);
  if (!doubtful.empty())
    return;
  doubtful = reason;
  for (Journal *journal = Memory::current().journal; journal; journal = journal->outer)
    journal->raisesDoubt |= birth < journal->start;
  for (const Link &link : links)
    link.other.storage->doubt(reason, time);
}

//===--- Memory -------------------------------------------------------------------------------===//

Memory::Memory(bool tracksLayouts)
    : tracksLayouts(tracksLayouts), previous(std::exchange(newest, this)) {}

Memory::~Memory() { newest = previous; }

Memory &Memory::current() {
  if (!newest)
    fail<InternalError>("an ATen value is used outside any import");
  return *newest;
}

bool Memory::isOuter(int64_t birth) const { return journal && birth < journal->start; }

Journal::Journal() : start(Memory::current().tick()), outer(std::exchange(newest->journal, this)) {}

Journal::~Journal() {
  for (const Entry &entry : entries) {
    entry.storage->value = entry.before;
    entry.storage->touch(newest->tick());
  }
  newest->journal = outer;
}

} // namespace tenon::aten
