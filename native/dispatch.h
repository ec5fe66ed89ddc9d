// Picks the loops and the kind of store for this machine.
#pragma once

#include <string_view>
#include <vector>

#include "loops.h"

namespace tensorfill {

// Returns the sets of loops that this CPU can run, best first.
std::vector<const Loops*> supported_loops();
const Loops& active_loops();

// Returns the faster kind of store for writing `bytes` bytes that lie around the address `middle`.
Stores choose_stores(size_t bytes, const void* middle);

// Tests and benchmarks use this. It returns false if the CPU lacks the instruction set.
bool use_instruction_set(std::string_view name);
// Writes of at least this many bytes bypass the cache. Setting 0 restores the default.
size_t streaming_threshold();
void set_streaming_threshold(size_t bytes);

}  // namespace tensorfill
