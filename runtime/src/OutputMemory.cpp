#include "OutputMemory.h"

#include "Block.h"
#include "tenon/abi.h"

#include <limits>
#include <mutex>
#include <new>
#include <pthread.h>
#include <vector>

namespace tenon::runtime {
namespace {

/// Below this, malloc reuses memory well enough.
constexpr int64_t smallestCachedBytes = int64_t(32) << 10;
/// Enough for the logits and the whole KV cache of a small decoder.
constexpr int64_t cacheBytes = int64_t(256) << 20;
constexpr size_t cacheBlocks = 256;

class BlockCache {
public:
  BlockCache() { blocks.reserve(cacheBlocks + 1); }

  /// Takes the newest block that is not much too large: it is the likeliest to be in a CPU cache.
  Block take(int64_t bytes) {
    std::lock_guard lock(mutex);
    for (auto position = blocks.end(); position != blocks.begin();) {
      --position;
      if (position->size() >= bytes && position->size() / 2 < bytes) {
        Block block = std::move(*position);
        blocks.erase(position);
        totalBytes -= block.size();
        return block;
      }
    }
    return {};
  }

  void keep(Block block) {
    if (block.size() > cacheBytes)
      return;
    std::lock_guard lock(mutex);
    totalBytes += block.size();
    blocks.push_back(std::move(block));
    while (totalBytes > cacheBytes || blocks.size() > cacheBlocks) {
      totalBytes -= blocks.front().size();
      blocks.erase(blocks.begin());
    }
  }

  /// Never destroyed, as outputs may be freed while the process exits.
  static BlockCache &instance() {
    static BlockCache *cache = [] {
      auto unlock = [] { instance().mutex.unlock(); };
      pthread_atfork([] { instance().mutex.lock(); }, unlock, unlock);
      return new BlockCache;
    }();
    return *cache;
  }

private:
  std::mutex mutex;
  /// The oldest comes first.
  std::vector<Block> blocks;
  int64_t totalBytes = 0;
};

/// An output's `Block` is stored in its own first bytes, ahead of the data.
constexpr int64_t prefixBytes = TENON_ALIGNMENT;

} // namespace

void *allocateOutput(int64_t bytes) {
  if (bytes < 0 || bytes > std::numeric_limits<int64_t>::max() - prefixBytes)
    return nullptr;
  bytes += prefixBytes;
  bool isLarge = bytes >= smallestCachedBytes;
  Block block = isLarge ? BlockCache::instance().take(bytes) : Block();
  if (!block)
    block = Block(isLarge ? withHeadroom(bytes) : bytes);
  if (!block)
    return nullptr;
  std::byte *start = block.data();
  new (start) Block(std::move(block));
  return start + prefixBytes;
}

void freeOutput(void *data) {
  if (!data)
    return;
  Block block = std::move(*reinterpret_cast<Block *>(static_cast<std::byte *>(data) - prefixBytes));
  if (block.size() >= smallestCachedBytes && !usesGuardPages())
    BlockCache::instance().keep(std::move(block));
}

} // namespace tenon::runtime
