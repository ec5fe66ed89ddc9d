// What the core asks of the operating system. Linux has its own answers; every other system,
// and a build with TENSORFILL_PORTABLE, gets plain ones that are correct but slower.
#pragma once

#include <cstddef>

namespace tensorfill::platform {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

int usable_cpus();
size_t last_level_cache_bytes();

// Zeroed memory, on huge pages where there are any; null on failure. `bytes` is a multiple of
// kHugePageBytes.
void* map_pages(size_t bytes);
void unmap_pages(void* pages, size_t bytes);

// Parked pages may lose their content at any time, so they must be rewritten after unparking.
void park_pages(void* pages, size_t bytes);
void unpark_pages(void* pages, size_t bytes);
bool parked_pages_survive_fork();

// For memory that someone else allocated and nobody has touched yet.
void prefer_huge_pages(void* memory, size_t bytes);
bool is_resident(const void* address);

// Null handlers are allowed.
void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());
// Names the calling thread and leaves signals to the application's threads.
void become_worker_thread();

}  // namespace tensorfill::platform
