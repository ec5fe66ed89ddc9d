#include "dispatch.h"

#include <atomic>

#include "platform.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace tensorfill {

extern const Loops portable_loops, sse2_loops, avx2_loops, neon_loops;

const bool kHasFastStrings = [] {
#ifdef __x86_64__
  constexpr unsigned kEnhancedRepMovsbStosb = 1 << 9;
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & kEnhancedRepMovsbStosb);
#else
  return false;
#endif
}();

std::vector<const Loops*> supported_loops() {
  std::vector<const Loops*> supported;
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi")) {
    supported.push_back(&avx2_loops);
  }
  supported.push_back(&sse2_loops);
#elif defined(__aarch64__)
  supported.push_back(&neon_loops);
#endif
  supported.push_back(&portable_loops);
  return supported;
}

namespace {

std::atomic<const Loops*> active{supported_loops().front()};
std::atomic<size_t> threshold_override{0};

}  // namespace

const Loops& active_loops() { return *active.load(std::memory_order_relaxed); }

Stores choose_stores(size_t bytes, const void* middle) {
  // The kernel clears a fresh page on first touch and leaves it in cache, where ordinary
  // stores hit it and streaming ones would have to evict it first.
  const bool streams = bytes >= streaming_threshold() && platform::is_resident(middle);
  return streams ? Stores::kStreaming : Stores::kCached;
}

bool use_instruction_set(std::string_view name) {
  for (const Loops* loops : supported_loops()) {
    if (name != loops->name) continue;
    active = loops;
    return true;
  }
  return false;
}

size_t streaming_threshold() {
  const size_t bytes = threshold_override.load(std::memory_order_relaxed);
  // A cache keeps part of a region somewhat larger than itself, which still beats streaming it.
  return bytes ? bytes : 2 * platform::last_level_cache_bytes();
}

void set_streaming_threshold(size_t bytes) { threshold_override = bytes; }

}  // namespace tensorfill
