#include "thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <new>
#include <thread>

#include "platform.h"

namespace tensorfill {
namespace {

using Clock = std::chrono::steady_clock;

// Workers spin long enough to outlast the Python code between two calls, but not to show as load.
constexpr auto kSpinTime = std::chrono::microseconds(200);
// Waking a sleeper costs the caller a system call, which a lone small job would not earn back.
constexpr size_t kMinBytesPerSleeper = size_t{1} << 20;
constexpr size_t kMinChunkCost = size_t{256} << 10;
constexpr size_t kMaxChunksPerThread = 32;

std::atomic<int> requested_threads{kMaxThreads};
std::atomic<bool> follows_affinity{true};
std::atomic<int> allowed_threads{1};

void relax() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

size_t divide_up(size_t count, size_t unit) { return (count + unit - 1) / unit; }

// The caller offers a job to a worker, and takes the offer back if the worker is slow to accept.
enum class Mail { kEmpty, kOffered, kTaken };

// A share is a range of a job's chunks. Each thread does its own share before it helps with the
// others, so that a repeated job finds its memory in the same core's cache.
struct alignas(128) Share {
  std::atomic<size_t> next{0};
  size_t end = 0;
};

struct alignas(128) Worker {
  std::atomic<Mail> mail{Mail::kEmpty};
  std::atomic<bool> asleep{false};
  bool must_exit = false;  // Set before an offer, which publishes it.
  std::mutex mutex;
  std::condition_variable alarm;
  std::thread thread;
};

class Pool {
 public:
  bool try_run(const Job& job, RangeTask task, const void* context) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    const size_t threads = 1 + start_workers(threads_for(job) - 1);
    if (threads > 1) {
      task_ = task;
      context_ = context;
      divide(job, threads);
      for (size_t helper = 1; helper < threads; ++helper) offer(*workers_[helper]);
      work(0);
      for (size_t helper = 1; helper < threads; ++helper) collect(*workers_[helper]);
    } else {
      task(context, 0, job.size);
    }
    last_job_ended_ = Clock::now();
    taken_.store(false, std::memory_order_release);
    return true;
  }

  // Ends every worker, unless another thread is running a job. The next job starts new ones.
  void stop_workers() {
    if (taken_.exchange(true, std::memory_order_acquire)) return;
    for (size_t index = 1; index <= started_; ++index) {
      workers_[index]->must_exit = true;
      offer(*workers_[index]);
    }
    for (; started_; --started_) workers_[started_]->thread.join();
    taken_.store(false, std::memory_order_release);
  }

 private:
  size_t threads_for(const Job& job) const {
    const bool in_burst = Clock::now() - last_job_ended_ < kSpinTime;
    const size_t useful = std::min(job.cost / (in_burst ? kMinBytesPerThread : kMinBytesPerSleeper),
                                   divide_up(job.size, job.grain));
    if (useful < 2) return 1;
    // Asking for the affinity is a system call, so jobs in quick succession ask only once.
    const bool awake = in_burst && started_ && !workers_[1]->asleep;
    return std::min<size_t>(useful, awake ? allowed_threads.load() : thread_count());
  }

  size_t start_workers(size_t wanted) {
    try {
      while (started_ < wanted) {
        const size_t index = started_ + 1;
        workers_[index] = std::make_unique<Worker>();
        workers_[index]->thread = std::thread([this, index] { serve(index); });
        started_ = index;
      }
    } catch (const std::exception&) {
      // The system is out of threads or memory, so the workers that exist do the job.
    }
    return std::min(started_, wanted);
  }

  void divide(const Job& job, size_t threads) {
    const size_t chunks_each =
        std::clamp<size_t>(job.cost / threads / kMinChunkCost, 1, kMaxChunksPerThread);
    chunk_ = divide_up(divide_up(job.size, job.grain), threads * chunks_each) * job.grain;
    size_ = job.size;
    threads_ = threads;
    const size_t chunks = divide_up(size_, chunk_);
    for (size_t thread = 0; thread < threads; ++thread) {
      shares_[thread].next.store(chunks * thread / threads, std::memory_order_relaxed);
      shares_[thread].end = chunks * (thread + 1) / threads;
    }
  }

  void work(size_t thread) {
    for (size_t visited = 0; visited < threads_; ++visited) {
      Share& share = shares_[(thread + visited) % threads_];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const size_t chunk = share.next.fetch_add(1, std::memory_order_relaxed);
        if (chunk >= share.end) break;
        task_(context_, chunk * chunk_, std::min(size_, (chunk + 1) * chunk_));
      }
    }
  }

  static void offer(Worker& worker) {
    worker.mail = Mail::kOffered;
    if (!worker.asleep) return;
    {
      std::lock_guard lock(worker.mutex);
      worker.asleep = false;
    }
    worker.alarm.notify_one();
  }

  static void collect(Worker& worker) {
    Mail offered = Mail::kOffered;
    if (worker.mail.compare_exchange_strong(offered, Mail::kEmpty)) return;
    for (int spins = 0; worker.mail.load(std::memory_order_acquire) != Mail::kEmpty;) {
      if (spins < 1024) {
        ++spins;
        relax();
      } else {
        std::this_thread::yield();  // The worker may be waiting for this very CPU.
      }
    }
  }

  static bool spin_for_offer(Worker& worker) {
    const auto deadline = Clock::now() + kSpinTime;
    do {
      for (int spins = 0; spins < 256; ++spins) {
        if (worker.mail.load(std::memory_order_relaxed) == Mail::kOffered) return true;
        relax();
      }
      std::this_thread::yield();
    } while (Clock::now() < deadline);
    return false;
  }

  static void sleep(Worker& worker) {
    std::unique_lock lock(worker.mutex);
    // offer() does this store and load the other way round, so one side always sees the other.
    worker.asleep = true;
    if (worker.mail == Mail::kOffered) worker.asleep = false;
    worker.alarm.wait(lock, [&] { return !worker.asleep; });
  }

  void serve(size_t index) {
    platform::become_worker_thread();
    Worker& worker = *workers_[index];
    for (;;) {
      if (!spin_for_offer(worker)) sleep(worker);
      Mail offered = Mail::kOffered;
      if (worker.mail.compare_exchange_strong(offered, Mail::kTaken)) {
        if (worker.must_exit) return;
        work(index);
        worker.mail.store(Mail::kEmpty, std::memory_order_release);
      }
    }
  }

  std::atomic<bool> taken_{false};
  Clock::time_point last_job_ended_;
  size_t started_ = 0;
  std::unique_ptr<Worker> workers_[kMaxThreads];  // Index 0 is the caller.

  alignas(128) RangeTask task_ = nullptr;
  const void* context_ = nullptr;
  size_t size_ = 0, chunk_ = 0, threads_ = 0;
  Share shares_[kMaxThreads];
};

// The pool is never destroyed, because workers may still run while the process exits.
alignas(Pool) unsigned char pool_storage[sizeof(Pool)];

Pool* const pool = new (pool_storage) Pool;

// Idle workers end before a fork, because CPython 3.12 and later warn of a fork with threads.
// Busy ones cannot. The child has none of those and may hold their locks, so it starts afresh.
[[maybe_unused]] const bool fork_handlers_set = [] {
  platform::on_fork([] { pool->stop_workers(); }, nullptr, [] { new (pool_storage) Pool; });
  return true;
}();

}  // namespace

void set_thread_limit(int limit, bool follow_affinity) {
  requested_threads = std::clamp(limit, 1, kMaxThreads);
  follows_affinity = follow_affinity;
  thread_count();
}

int thread_count() {
  const int limit = requested_threads;
  return allowed_threads = follows_affinity ? std::min(limit, platform::usable_cpus()) : limit;
}

void run_on_pool(const Job& job, RangeTask task, const void* context) {
  if (requested_threads == 1 || !pool->try_run(job, task, context)) task(context, 0, job.size);
}

}  // namespace tensorfill
