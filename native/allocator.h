// Memory for large results. Freed blocks wait in a bounded cache, because the kernel clears
// every fresh page before we write it, which costs more than the fill itself.
#pragma once

#include <cstddef>

namespace tensorfill::allocator {

// Below this, malloc already recycles, and rounding up to huge pages would waste too much.
inline constexpr size_t kLargeBytes = size_t{4} << 20;

// These return null on failure. The content of allocate()'s memory is unspecified.
void* allocate(size_t bytes);
void* allocate_zeroed(size_t bytes);
void* reallocate(void* memory, size_t bytes);
void deallocate(void* memory);

void set_cache_limit(size_t bytes);
size_t cached_bytes();
void release_cache();

}  // namespace tensorfill::allocator
