// Settings of the thread pool, the instruction set and the block cache.
#include <nanobind/stl/string_view.h>

#include "../allocator.h"
#include "../dispatch.h"
#include "../platform.h"
#include "../thread_pool.h"
#include "../tile.h"
#include "python.h"

namespace tensorfill {
namespace {

// The benchmark's yardstick: streaming stores on every thread, and nothing else.
void stream_bare(nb::handle object) {
  PyArrayObject* array = as_array(object);
  require(PyArray_ISCARRAY(array) && !PyDataType_REFCHK(PyArray_DESCR(array)), "expected bytes");
  const auto bytes = static_cast<size_t>(PyArray_NBYTES(array));
  const uint8_t value = 0x5A;
  const Tile tile(&value, 1);
  parallel_for({bytes, kLineBytes, bytes}, [&](size_t begin, size_t end) {
    tile.write(active_loops(), bytes_of(array), begin, end, Stores::kStreaming);
    active_loops().fence();
  });
}

}  // namespace

void bind_machine(nb::module_& module) {
  module.attr("MAX_THREADS") = kMaxThreads;
  module.def("set_thread_limit", &set_thread_limit);
  module.def("thread_count", &thread_count);

  module.def("instruction_set", [] { return active_loops().name; });
  module.def("instruction_sets", [] {
    nb::list names;
    for (const Loops* loops : supported_loops()) names.append(loops->name);
    return names;
  });
  module.def("use_instruction_set", [](std::string_view name) {
    require(use_instruction_set(name), "this CPU lacks the instruction set");
  });
  module.def("stream_bare", &stream_bare);
  module.def("streaming_threshold", &streaming_threshold);
  module.def("set_streaming_threshold", &set_streaming_threshold);

  module.def("set_cache_limit", &allocator::set_cache_limit);
  module.def("cached_bytes", &allocator::cached_bytes);
  module.def("release_cache", &allocator::release_cache);
}

}  // namespace tensorfill
