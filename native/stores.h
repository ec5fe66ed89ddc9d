// Chooses how a large write stores its bytes. The quickest way differs between processors, and on
// a shared machine it depends on how much cache the neighbours leave. So the processor's family
// gives the first choice, and writes that are repeated are timed to improve on it. No choice
// changes the bytes, and nothing is written only to be measured.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "dispatch.h"
#include "store_trials.h"
#include "thread_pool.h"

namespace tensorfill {

// A smaller write always goes through the cache, and is not timed.
inline constexpr size_t kMinChosenBytes = size_t{4} << 20;
// This is the limit in force. Only force_stores changes it.
inline std::atomic<size_t> min_chosen_bytes{kMinChosenBytes};

// Each kernel is timed apart, because their costs for a byte differ.
enum class Kernel {
  kDenseFill,
  kStridedFill,
  kCopy,
  kSpans,
  kPad,
  kMarks,
  kBorders,
  kSelect,
  kTexture
};

struct Write {
  Kernel kernel;
  size_t bytes;
  size_t footprint;  // This many bytes pass through the cache, those that are read included.
  size_t run_bytes;  // This is the usual length of a contiguous piece.
  const void* sample_address;  // Its page tells whether the target has been touched.
  // This is false if the time is not that of the stores, as when a mask skips most of them.
  bool is_timed = true;
};

Candidates candidates_for(const Write& write);

// Returns the stores that such a write would now get on memory that has been touched.
Stores current_stores(const Write& write);

// Makes every write of at least `from_bytes` use these stores. With none, the choice is free again.
void force_stores(std::optional<Stores> stores, size_t from_bytes = kMinChosenBytes);

// A fill of this many bytes should bypass the cache. It is for back ends that have loops of their
// own, and is SIZE_MAX where streaming does not pay.
size_t streaming_threshold();

// The choice for one write. Its lifetime is taken as the time of that write.
class ChosenStores {
 public:
  explicit ChosenStores(const Write& write) {
    if (write.bytes >= min_chosen_bytes.load(std::memory_order_relaxed)) choose(write);
  }
  ChosenStores(const ChosenStores&) = delete;
  ChosenStores& operator=(const ChosenStores&) = delete;
  ~ChosenStores() {
    if (history_) record();
  }

  Stores get() const { return stores_; }

  struct History;

 private:
  void choose(const Write& write);
  void record() const;

  Stores stores_ = Stores::kCached;
  History* history_ = nullptr;  // Null unless this write is timed.
  size_t bytes_ = 0;
  std::chrono::steady_clock::time_point start_;
};

// Shares `task(begin, end, stores)` among the threads. Its stores are visible when this returns.
template <class Task>
void parallel_write(Stores stores, const Job& job, const Task& task) {
  parallel_for(job, [&](size_t begin, size_t end) {
    task(begin, end, stores);
    if (stores >= kFirstStreaming) active_loops().fence();
  });
}

template <class Task>
void parallel_write(const Write& write, const Job& job, const Task& task) {
  const ChosenStores stores(write);
  parallel_write(stores.get(), job, task);
}

}  // namespace tensorfill
