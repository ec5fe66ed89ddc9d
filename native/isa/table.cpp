// Compiled once per instruction set, with TENSORFILL_ISA set to its name.
#include "borders.h"
#include "cells.h"
#include "conversions.h"
#include "runs.h"
#include "select.h"
#include "texture.h"

#define TENSORFILL_DEFINE_LOOPS(isa)                                                \
  extern const Loops isa##_loops = {                                                \
      #isa,        fill,         fill_runs,        copy,  pad_rows,    write_cells, \
      select_rows, copy_borders, convert_ordinary, fence, pack_blocks, unpack_blocks}
#define TENSORFILL_EXPAND_AND_DEFINE_LOOPS(isa) TENSORFILL_DEFINE_LOOPS(isa)

namespace tensorfill {

TENSORFILL_EXPAND_AND_DEFINE_LOOPS(TENSORFILL_ISA);

}  // namespace tensorfill
