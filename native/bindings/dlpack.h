// The structures of DLPack's ABI, major version 1.
#pragma once

#include "python.h"

namespace tensorfill::dlpack {

inline constexpr int32_t kCpu = 1;
inline constexpr uint64_t kReadOnly = 1, kIsCopied = 2;

struct Tensor {
  void* data;
  int32_t device_type, device_id;
  int32_t rank;
  uint8_t type_code, bits;
  uint16_t lanes;
  const int64_t* shape;
  const int64_t* strides;  // In items; null means C order.
  uint64_t byte_offset;
};

struct VersionedTensor {
  uint32_t major, minor;
  void* manager;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  Tensor tensor;
};

// What a tensor type publishes as __dlpack_c_exchange_api__.
struct ExchangeApi {
  uint32_t major, minor;
  const void* previous_version;
  void (*allocate)();
  void (*export_managed)();
  void (*import_managed)();
  // May be null. On failure it sets a Python error and returns non-zero.
  int (*describe)(void* object, Tensor* tensor);
};

}  // namespace tensorfill::dlpack
