#include "torch.h"

#include <cstring>

#include "../allocator.h"
#include "values.h"

namespace tensorfill {
namespace torch {
namespace {

// Set once the torch adapter has loaded, and never freed.
struct {
  PyObject *tensor_type = nullptr, *parameter_type, *dtype_type, *device_type;
  const dlpack::ExchangeApi* exchange;
  PyObject *numpy_dtypes, *torch_dtypes, *forward_ad_globals, *increment_version, *recorders;
  PyObject *empty, *full, *pad, *dtype_and_device, *cpu;
  // For each torch dtype, new_empty of a CPU tensor. It takes half the time of torch.empty.
  PyObject* makers;
} known;

PyObject* intern(const char* text) {
  return checked(PyUnicode_InternFromString(text)).release().ptr();
}

struct Names {
  PyObject* clone = intern("clone");
  PyObject* contiguous = intern("contiguous");
  PyObject* current_level = intern("_current_level");
  PyObject* device = intern("device");
  PyObject* dtype = intern("dtype");
  PyObject* fill = intern("fill_");
  PyObject* is_conj = intern("is_conj");
  PyObject* is_inference = intern("is_inference");
  PyObject* is_neg = intern("is_neg");
  PyObject* masked_fill = intern("masked_fill_");
  PyObject* nbytes = intern("nbytes");
  PyObject* requires_grad = intern("requires_grad");
  PyObject* storage_offset = intern("storage_offset");
  PyObject* untyped_storage = intern("untyped_storage");
};
const Names* names;

// Torch refuses by raising. The Python rule will meet the same refusal, and word it.
void forget_refusal() {
  if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) throw nb::python_error();
  PyErr_Clear();
}

// Takes a new reference. An error becomes None.
nb::object answer(PyObject* result) {
  if (result) return nb::steal(result);
  forget_refusal();
  return nb::none();
}
nb::object attribute(nb::handle object, PyObject* name) {
  return answer(PyObject_GetAttr(object.ptr(), name));
}
nb::object call(nb::handle object, PyObject* name) {
  return answer(PyObject_CallMethodNoArgs(object.ptr(), name));
}

bool is_false(const nb::object& value) { return value.ptr() == Py_False; }

Py_ssize_t as_size(const nb::object& value) {
  return PyLong_CheckExact(value.ptr()) ? PyLong_AsSsize_t(value.ptr()) : -1;
}

bool describe(nb::handle object, dlpack::Tensor& layout) {
  if (known.exchange->describe(object.ptr(), &layout) == 0) {
    return layout.rank < NPY_MAXDIMS && (layout.strides || !layout.rank);
  }
  forget_refusal();  // Sparse, nested, meta and batched tensors.
  return false;
}

PyObject* torch_dtype(PyArray_Descr* dtype) {
  return PyDict_GetItem(known.torch_dtypes, reinterpret_cast<PyObject*>(dtype));
}

// A Python number from which torch makes just these bits, or None. That leaves out NaN, whose
// payload torch drops, subnormals, which it may flush, and dtypes that few of its kernels take.
nb::object as_number(const CommonValue& value) {
  const NumberFormat& format = *format_of(value.dtype);
  uint64_t bits = 0;
  std::memcpy(&bits, value.bytes, format.bytes);
  if (format.kind == NumberFormat::Kind::kBool) return nb::bool_(bits != 0);
  if (format.kind == NumberFormat::Kind::kInteger) {
    if (!format.sign_bit && format.bytes > 1) return nb::none();
    return nb::int_(static_cast<int64_t>((bits ^ format.sign_bit) - format.sign_bit));
  }
  const uint64_t magnitude = bits & (format.sign_bit - 1);
  const bool is_normal = magnitude >> format.mantissa_bits && magnitude <= format.max_bits;
  double number;
  if (format.bytes == 1 || format.item_bytes != format.bytes ||
      !(is_normal || magnitude == 0 || magnitude == format.infinity_bits) ||
      !convert_number(reinterpret_cast<uint8_t*>(&number), value.bytes,
                      {format, kFloat64Format, Cast::kExact})) {
    return nb::none();
  }
  return nb::float_(number);
}

void register_torch(nb::handle torch, nb::dict numpy_dtypes, nb::dict torch_dtypes,
                    nb::dict forward_ad_globals, nb::callable increment_version,
                    nb::tuple recorders) {
  nb::object tensor_type = torch.attr("Tensor");
  const nb::object capsule = nb::getattr(tensor_type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) return;
  const auto* exchange = static_cast<const dlpack::ExchangeApi*>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (exchange->major != 1 || !exchange->describe) return;
  names = new Names;
  const auto keep = [](nb::object object) { return object.release().ptr(); };
  known = {keep(tensor_type),
           keep(torch.attr("nn").attr("Parameter")),
           keep(torch.attr("dtype")),
           keep(torch.attr("device")),
           exchange,
           keep(numpy_dtypes),
           keep(torch_dtypes),
           keep(forward_ad_globals),
           keep(increment_version),
           keep(recorders),
           keep(torch.attr("empty")),
           keep(torch.attr("full")),
           keep(torch.attr("constant_pad_nd")),
           keep(nb::make_tuple(nb::handle(names->dtype), nb::handle(names->device))),
           keep(torch.attr("device")("cpu")),
           keep(nb::dict())};
}

nb::object new_tensor(nb::handle sizes, nb::handle dtype) {
  Shape shape;
  require(read_shape(sizes, PyDataType_ELSIZE(as_dtype(dtype)), shape), "bad shape");
  return is_eager() ? NewTensor(shape, as_dtype(dtype)).memory : nb::none();
}

}  // namespace

bool is_eager() {
  if (!known.tensor_type) return false;
  PyObject* level = PyDict_GetItem(known.forward_ad_globals, names->current_level);
  if (!level || PyLong_AsLong(level) >= 0) return false;
  for (nb::handle ask : nb::borrow<nb::tuple>(known.recorders)) {
    if (PyObject_IsTrue(checked(PyObject_CallNoArgs(ask.ptr())).ptr())) return false;
  }
  return true;
}

bool is_tensor(nb::handle object) {
  PyObject* type = object.type().ptr();
  return type == known.tensor_type || type == known.parameter_type;
}

std::optional<Tensor> Tensor::read(nb::handle object) {
  if (!is_tensor(object)) return {};
  Tensor tensor;
  tensor.object_ = object;
  // DLPack's own type is not enough: torch.int4 exports as int8.
  tensor.dtype_ = numpy_dtype(attribute(object, names->dtype));
  if (!tensor.dtype_ || !describe(object, tensor.layout_)) return {};
  return tensor;
}

bool Tensor::is_contiguous() const {
  int64_t step = 1;
  for (int axis = layout_.rank - 1; axis >= 0; step *= layout_.shape[axis--]) {
    if (layout_.shape[axis] != 1 && layout_.strides[axis] != step) return false;
  }
  return true;
}

bool Tensor::is_inference() const { return !is_false(call(object_, names->is_inference)); }

bool Tensor::fits_storage() const {
  const Py_ssize_t bytes = as_size(call(call(object_, names->untyped_storage), names->nbytes));
  const Py_ssize_t offset = as_size(call(object_, names->storage_offset));
  if (bytes < 0 || offset < 0) return false;
  int64_t last = offset;
  for (int axis = 0; axis < layout_.rank; ++axis) {
    if (layout_.shape[axis] == 0) return true;
    last += (layout_.shape[axis] - 1) * layout_.strides[axis];
  }
  // Zero tensors and functionalized ones claim bytes at a null address.
  const int item_bytes = layout_.bits / 8;
  return (last + 1) * item_bytes <= bytes &&
         reinterpret_cast<uintptr_t>(first_byte()) != uintptr_t(offset) * item_bytes;
}

bool Tensor::holds_its_values() const {
  return layout_.device_type == dlpack::kCpu && is_false(call(object_, names->is_neg)) &&
         (!PyDataType_ISCOMPLEX(dtype_) || is_false(call(object_, names->is_conj)));
}

bool Tensor::is_plain_memory() const {
  return holds_its_values() && is_false(attribute(object_, names->requires_grad)) && fits_storage();
}

nb::object Tensor::memory() const {
  return is_plain_memory() ? dlpack::view(layout_, dtype_, object_) : nb::none();
}

void Tensor::mark_written() const {
  checked(PyObject_CallOneArg(known.increment_version, nb::make_tuple(object_).ptr()));
}

// torch would let a mask change as it is read, and only warns of an expanded target.
bool Tensor::can_be_masked_by(nb::handle where) const {
  const auto mask = read(where);
  return mask && mask->dtype_->type_num == NPY_BOOL && is_contiguous() && mask->fits_storage() &&
         mask->layout_.device_type == layout_.device_type &&
         mask->layout_.device_id == layout_.device_id && !extent().overlaps(mask->extent());
}

Extent Tensor::extent() const {
  npy_intp sizes[NPY_MAXDIMS], strides[NPY_MAXDIMS];
  for (int axis = 0; axis < layout_.rank; ++axis) {
    sizes[axis] = layout_.shape[axis];
    strides[axis] = layout_.strides[axis] * PyDataType_ELSIZE(dtype_);
  }
  return {first_byte(), layout_.rank, sizes, strides, dtype_};
}

bool Tensor::fill(const CommonValue& value, nb::handle where) const {
  const nb::object number = as_number(value);
  if (number.is_none() || !fits_storage() || !(where.is_none() || can_be_masked_by(where))) {
    return false;
  }
  if (where.is_none()) {
    return !answer(PyObject_CallMethodOneArg(object_.ptr(), names->fill, number.ptr())).is_none();
  }
  // Autograd keeps the mask, and would not notice a change made to it through NumPy.
  const nb::object mask =
      layout_.device_type == dlpack::kCpu ? call(where, names->clone) : nb::borrow(where);
  PyObject* arguments[] = {object_.ptr(), mask.ptr(), number.ptr()};
  return !answer(PyObject_VectorcallMethod(names->masked_fill, arguments, 3, nullptr)).is_none();
}

nb::object Tensor::pad(nb::handle pads, const CommonValue& value) const {
  const nb::object number = as_number(value);
  if (number.is_none() || !fits_storage()) return nb::none();
  PyObject* arguments[] = {object_.ptr(), pads.ptr(), number.ptr()};
  return call(answer(PyObject_Vectorcall(known.pad, arguments, 3, nullptr)), names->contiguous);
}

nb::object view(nb::handle object) {
  const auto tensor = read_if_eager(object);
  return tensor ? tensor->memory() : nb::none();
}

PyArray_Descr* numpy_dtype(nb::handle dtype) {
  if (dtype.type().ptr() != known.dtype_type) return nullptr;
  return reinterpret_cast<PyArray_Descr*>(PyDict_GetItem(known.numpy_dtypes, dtype.ptr()));
}

bool is_device(nb::handle device) {
  if (!PyUnicode_CheckExact(device.ptr())) return device.type().ptr() == known.device_type;
  const std::string_view name = as_text(device);
  return name.substr(0, name.find(':')) == "cuda";
}

bool is_cpu(nb::handle device) { return device.equal(nb::handle(known.cpu)); }

NewTensor::NewTensor(const Shape& shape, PyArray_Descr* dtype) {
  PyObject* spelling = torch_dtype(dtype);
  if (!spelling || shape.count() * PyDataType_ELSIZE(dtype) >= allocator::kLargeBytes) return;
  const nb::object sizes = as_tuple(shape.sizes, shape.rank);
  PyObject* maker = PyDict_GetItem(known.makers, spelling);
  PyObject* arguments[] = {sizes.ptr(), spelling, known.cpu};
  tensor = answer(maker && shape.rank
                      ? PyObject_Call(maker, sizes.ptr(), nullptr)
                      : PyObject_Vectorcall(known.empty, arguments, 1, known.dtype_and_device));
  // Inside a function transform it is a wrapper, which has no bytes. Nothing else that
  // is_plain_memory asks about can be true of a new tensor.
  dlpack::Tensor layout;
  if (tensor.type().ptr() != known.tensor_type || !describe(tensor, layout) ||
      layout.device_type != dlpack::kCpu || !layout.data) {
    return;
  }
  memory = dlpack::view(layout, dtype, tensor);
  if (!maker) nb::handle(known.makers)[spelling] = tensor.attr("new_empty")(0).attr("new_empty");
}

nb::object full_on(nb::handle device, const Shape& shape, const CommonValue& value) {
  PyObject* spelling = torch_dtype(value.dtype);
  const nb::object number = as_number(value), sizes = as_tuple(shape.sizes, shape.rank);
  if (!spelling || number.is_none()) return nb::none();
  PyObject* arguments[] = {sizes.ptr(), number.ptr(), spelling, device.ptr()};
  return answer(PyObject_Vectorcall(known.full, arguments, 2, known.dtype_and_device));
}

}  // namespace torch

void bind_torch(nb::module_& module) {
  module.def("register_torch", &torch::register_torch);
  module.def("common_tensor_view", &torch::view, kAny);
  module.def("common_new_tensor", &torch::new_tensor);
}

}  // namespace tensorfill
