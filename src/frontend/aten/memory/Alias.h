/// Mutation ends at import. A tensor is a storage, which has a current value, and a chain of views
/// of it. A read replays the chain, and a write inverts it and gives the storage a new value.

#pragma once

#include "frontend/aten/memory/Layout.h"

#include <functional>
#include <memory>

namespace tenon::aten {

struct View {
  std::function<Tensor(Tensor base)> read;
  /// The index in the base of an element of the view. Absent if their elements differ in width.
  std::function<Dims(Index)> source;
  /// The base from the view. Only for a view that has each element of the base once.
  std::function<Tensor(Tensor view)> undo;
  /// Whether two elements of the view may be one of the base.
  bool mayOverlap = false;
};

class Storage;

class Alias {
public:
  /// A new storage. `order` lists its axes from the outermost in memory, if that is known.
  Alias(Tensor value, const std::optional<Axes> &order);

  DType dtype() const { return type; }
  Dims shape() const { return llvm::map_to_vector<4>(sizes, simplify); }
  int64_t rank() const { return std::ssize(sizes); }
  /// `axis` counted from the start. As in PyTorch, a scalar has the axes 0 and -1.
  int64_t axis(int64_t axis) const;

  Tensor read() const;
  /// `part` has this dtype and shape. Of elements that share memory, the last is kept.
  void write(Tensor part) const;

  /// `rearrange` changes a layout from this one's to the view's.
  Alias viewed(View view, function_ref<void(Layout &)> rearrange) const;
  /// The view that has this and `second` on a new last axis. Both have one storage and shape.
  Alias pairedWith(const Alias &second) const;
  /// The storage as it was made, and not any view of it.
  Alias whole() const;
  /// The same view of a copy of the storage.
  Alias detached() const;
  /// Whether it has each element of its storage once.
  bool isRearrangement() const;
  /// A tensor for each storage made before `time` whose memory this may share.
  std::vector<Alias> sourcesBefore(int64_t time) const;

  std::shared_ptr<Storage> storage;
  /// Absent if it is not known, or the model has no use for it.
  std::optional<Layout> layout;
  int64_t birth;

private:
  SmallVector<std::shared_ptr<const View>, 2> views;
  DType type;
  Dims sizes;
  /// What a read gives, while the storage has the version `knownVersion`.
  Tensor known;
  int64_t knownVersion;
};

class Storage : public std::enable_shared_from_this<Storage> {
public:
  Storage(Tensor value, std::optional<Axes> order);

  /// Says that this is the memory of `other`, of the same shape, where the boolean `condition`
  /// holds, and a copy of it elsewhere.
  void sharesIf(const Alias &other, Tensor condition);
  /// Says that this may share memory with `other`. A write that would show which is refused.
  void mayShare(const Alias &other, StringRef reason);
  /// Requires that this is a copy, for an op that could tell from the memory around it.
  void requireOwnMemory() const;

  Tensor read() const;
  void write(Tensor newValue);
  /// Changes the value of this storage alone, as a branch or a loop does that has carried it.
  void assign(Tensor newValue);

  Tensor value;
  std::optional<Axes> order;
  const int64_t birth;
  /// Changes whenever what `read` gives may have.
  int64_t version;

private:
  friend class Alias;
  friend class Journal;

  struct Link {
    Alias other;
    Tensor condition;
    std::string reason;
    /// The version of the other storage with which `value` agrees.
    int64_t seen;
  };

  void link(Link link);
  void touch(int64_t time);
  void doubt(StringRef reason, int64_t time);

  std::vector<Link> links;
  std::vector<std::weak_ptr<Storage>> dependents;
  /// If it is not empty: why it is not known whether a write has reached this storage.
  std::string doubtful;
};

/// The state of one import. The newest of a thread is the current one.
class Memory {
public:
  /// A model that neither writes nor looks at strides needs no layouts.
  explicit Memory(bool tracksLayouts);
  Memory(const Memory &) = delete;
  Memory &operator=(const Memory &) = delete;
  ~Memory();

  static Memory &current();
  int64_t tick() { return ++time; }
  /// Whether what was made at `birth` lies outside the branch or loop that is being built.
  bool isOuter(int64_t birth) const;

  const bool tracksLayouts;
  /// `torch.get_default_dtype()`, as it was for the op that is being built.
  DType defaultFloat = DType::F32;

private:
  friend class Journal;
  friend class Storage;
  int64_t time = 0;
  class Journal *journal = nullptr;
  Memory *previous;
};

/// Lives while a branch or a loop's body is built, and then undoes its writes to outer storages.
class Journal {
public:
  Journal();
  Journal(const Journal &) = delete;
  Journal &operator=(const Journal &) = delete;
  ~Journal();

  struct Entry {
    std::shared_ptr<Storage> storage;
    Tensor before;
  };
  SmallVector<Entry> entries;
  const int64_t start;
  /// Whether a write may have reached an outer storage. A loop's next step would read that.
  bool raisesDoubt = false;

private:
  friend class Storage;
  Journal *outer;
};

} // namespace tenon::aten
