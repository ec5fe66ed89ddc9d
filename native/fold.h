// The gradient of a pad that copies: each element gets the sum of all the places that it went to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tensorfill {

// bfloat16 is summed in float32, and rounded once.
enum class Summand { kBfloat16, kFloat32, kFloat64 };

struct FoldAxis {
  size_t size, before, after;  // The size is that without the padding, and is not zero.
  // For each place in the padding, those before and then those after, the index that it copies.
  const int64_t* sources;
};

class Fold {
 public:
  // The axes are outermost first, and there is at least one.
  Fold(const std::vector<FoldAxis>& axes, Summand summand);

  // Both are dense, aligned and apart. The order of each sum does not depend on the threads.
  void run(uint8_t* target, const uint8_t* padded) const;

 private:
  // One place in the padding of an axis, and the index that it is added to.
  struct Copy {
    size_t index, place;
    bool operator<(const Copy& other) const { return index < other.index; }
  };
  struct Level {
    size_t size, before, pitch;  // The pitch is that of the padded tensor, in elements.
    std::vector<Copy> copies;    // These are sorted.
  };

  template <class Format>
  void run_as(uint8_t* target, const uint8_t* padded) const;
  template <class Visit>
  void for_each_copy(const size_t* indices, size_t level, size_t offset, const Visit& visit) const;

  Summand summand_;
  std::vector<Level> outer_;
  Level row_;  // This is the innermost axis that is padded. A cell is all that lies behind it.
};

}  // namespace tensorfill
