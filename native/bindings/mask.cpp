// Masks from lengths, along one axis.
#include <algorithm>
#include <vector>

#include "canvas.h"
#include "fill_value.h"
#include "torch.h"

namespace tensorfill {
namespace {

// Each row is one item repeated, with padding around it.
class MaskRows final : public Items {
 public:
  MaskRows(std::vector<int64_t> lengths, ptrdiff_t size, Side side, const uint8_t* kept)
      : lengths_(std::move(lengths)), size_(size), side_(side), kept_(kept) {}

  Source place(size_t row, Span* spans) const override {
    static constexpr ptrdiff_t kStride = 0;
    const ptrdiff_t count = std::min<ptrdiff_t>(lengths_[row], size_);
    *spans = {0, count, gap_before(side_, size_ - count)};
    return {kept_, &kStride, nullptr};
  }

 private:
  const std::vector<int64_t> lengths_;
  const ptrdiff_t size_;
  const Side side_;
  const uint8_t* const kept_;
};

// A copy, so that another thread cannot change a length once it is checked.
bool read_lengths(PyArrayObject* array, std::vector<int64_t>& lengths) {
  const NumberFormat* format = format_of(PyArray_DESCR(array));
  if (!format || !PyArray_ISINTEGER(array) || PyArray_NDIM(array) != 1) return false;
  lengths.resize(PyArray_DIM(array, 0));
  return convert_numbers(reinterpret_cast<uint8_t*>(lengths.data()), bytes_of(array),
                         PyArray_STRIDE(array, 0), lengths.size(),
                         {*format, kInt64Format, Cast::kExact}) == lengths.size() &&
         std::all_of(lengths.begin(), lengths.end(), [](int64_t each) { return each >= 0; });
}

nb::object mask_number(nb::handle given, nb::handle length, nb::handle spelling, int side,
                       nb::handle keep, nb::handle pad, bool is_tensor) {
  PyArray_Descr* dtype;
  std::vector<int64_t> lengths;
  if (!read_dtype(spelling, nullptr, dtype) || !read_lengths(as_array(given), lengths)) {
    return nb::none();
  }
  const nb::str cast("checked");
  const CommonValue kept(keep, dtype, cast);
  const CommonValue padding = kept ? CommonValue(pad, kept.dtype, cast) : CommonValue();
  const int64_t longest = lengths.empty() ? 0 : *std::max_element(lengths.begin(), lengths.end());
  const nb::tuple sizes = length.is_none() ? nb::make_tuple(lengths.size(), longest)
                                           : nb::make_tuple(lengths.size(), length);
  Shape shape;
  if (!padding || !read_shape(sizes, PyDataType_ELSIZE(kept.dtype), shape)) return nb::none();

  const NewResult result(shape, kept.dtype, is_tensor || torch::numpy_dtype(spelling));
  const nb::object value = padding.as_array();
  Canvas canvas;
  if (!result || !describe_canvas(result.memory(), as_array(value), 1, canvas)) return nb::none();
  const MaskRows rows(std::move(lengths), shape.sizes[1], static_cast<Side>(side), kept.bytes);
  without_gil(PyArray_NBYTES(result.memory()), [&] { pad_items(canvas, rows); });
  return result.object();
}

nb::object sequence_mask_number(nb::handle lengths, nb::handle length, nb::handle dtype,
                                nb::handle side, nb::handle keep, nb::handle pad) {
  constexpr std::string_view kSides[] = {"right", "left", "center"};  // In the order of Side.
  const auto* found = std::find(std::begin(kSides), std::end(kSides), as_text(side));
  const nb::object memory = plain_memory(lengths);
  if (memory.is_none() || found == std::end(kSides)) return nb::none();
  return mask_number(memory, length, dtype, found - kSides, keep, pad, !memory.is(lengths));
}

}  // namespace

void bind_mask(nb::module_& module) {
  module.def("mask_number", &mask_number, nb::arg(), kAny, kAny, nb::arg(), kAny, kAny, nb::arg());
  module.def("sequence_mask_number", &sequence_mask_number, kAny, kAny, kAny, kAny, kAny, kAny);
}

}  // namespace tensorfill
