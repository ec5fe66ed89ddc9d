// Arrays over copy-on-write tiles, and the count of the mappings that they hold.
#include <memory>

#include "../platform.h"
#include "arrays.h"

namespace tensorfill {
namespace {

size_t mapped_tiles = 0;  // Guarded by the GIL.

// Counts its tiles before they are mapped, so that another thread plans with them in mind.
struct Tiles {
  Tiles(size_t bytes, size_t count) : bytes(bytes), count(count) { mapped_tiles += count; }
  Tiles(const Tiles&) = delete;
  ~Tiles() {
    if (pages) platform::unmap_pages(pages, bytes);
    mapped_tiles -= count;
  }

  const size_t bytes, count;
  void* pages = nullptr;
};

nb::object map_tiles(int file, size_t tile_bytes, nb::handle sizes, nb::handle dtype_object) {
  PyArray_Descr* dtype = as_dtype(dtype_object);
  Shape shape;
  require(read_shape(sizes, PyDataType_ELSIZE(dtype), shape), "bad shape");
  require(tile_bytes && !PyDataType_REFCHK(dtype), "expected a tile of bytes");
  const size_t bytes = PyArray_MultiplyList(shape.sizes, shape.rank) * PyDataType_ELSIZE(dtype);

  auto tiles = std::make_unique<Tiles>(bytes, file < 0 ? 1 : (bytes - 1) / tile_bytes + 1);
  without_gil(bytes, [&] { tiles->pages = platform::map_tiles(file, tile_bytes, bytes); });
  if (!tiles->pages) return nb::none();
  const nb::capsule owner(tiles.get(),
                          [](void* held) noexcept { delete static_cast<Tiles*>(held); });
  return new_view(dtype, shape.rank, shape.sizes, nullptr, tiles.release()->pages, owner);
}

}  // namespace

void bind_lazy(nb::module_& module) {
  module.attr("PAGE_BYTES") = platform::page_bytes();
  module.def("mapping_limit", &platform::mapping_limit);
  module.def("mapped_tiles", [] { return mapped_tiles; });
  module.def("open_memory_file", &platform::open_memory_file);
  module.def("map_tiles", &map_tiles);
}

}  // namespace tensorfill
