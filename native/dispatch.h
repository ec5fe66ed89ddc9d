// Picks the loops and the kind of store for this machine.
#pragma once

#include <string_view>
#include <vector>

#include "loops.h"

namespace tensorfill {

// Those that this CPU can run, best first.
std::vector<const Loops*> supported_loops();
const Loops& active_loops();

// `bytes` are about to be written, somewhere around `middle`.
Stores choose_stores(size_t bytes, const void* middle);

// For tests and benchmarks. False if the CPU lacks the instruction set.
bool use_instruction_set(std::string_view name);
size_t streaming_threshold();
void set_streaming_threshold(size_t bytes);

}  // namespace tensorfill
