// A small thread pool, because OpenMP hangs after a fork. Workers start on first use, spin briefly
// after a job, then sleep, and end when the process forks. The caller always works too and never
// waits for a worker to wake. A caller that finds the pool busy does its job alone.
#pragma once

#include <cstddef>

namespace tensorfill {

inline constexpr int kMaxThreads = 256;
// This is about a microsecond of stores, which is what handing work to a spinning thread costs.
inline constexpr size_t kMinBytesPerThread = size_t{64} << 10;

// With `follow_affinity` the count is also held to the CPUs that the process may run on.
void set_thread_limit(int limit, bool follow_affinity);
int thread_count();

struct Job {
  size_t size;   // The task is called on ranges that tile [0, size)...
  size_t grain;  // ...and begin on multiples of this.
  size_t cost;   // A contiguous fill of this many bytes would take as long as the whole job.
};

using RangeTask = void (*)(const void* context, size_t begin, size_t end);
void run_on_pool(const Job& job, RangeTask task, const void* context);

// `task(begin, end)` must not throw.
template <class Task>
void parallel_for(const Job& job, const Task& task) {
  if (job.cost < 2 * kMinBytesPerThread) return task(size_t{0}, job.size);
  run_on_pool(
      job,
      [](const void* context, size_t begin, size_t end) {
        (*static_cast<const Task*>(context))(begin, end);
      },
      &task);
}

}  // namespace tensorfill
