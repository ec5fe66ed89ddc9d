// Usage: native_tests [BEST]. BEST is the instruction set that this CPU must choose.
#include <string>

#include "../dispatch.h"
#include "../thread_pool.h"
#include "check.h"

using namespace tensorfill;

int main(int count, char** arguments) {
  CHECK(count < 2 || std::string(arguments[1]) == active_loops().name);
  set_thread_limit(3, false);
  int passed = 0;
  for (const Loops* loops : supported_loops()) {
    CHECK(use_instruction_set(loops->name));
    for (const bool streams : {false, true}) {
      std::printf("%s, %s stores\n", loops->name, streams ? "streaming" : "cached");
      std::fflush(stdout);
      set_streaming_threshold(streams ? 1 : SIZE_MAX);
      for (const testing::Test& test : testing::all_tests()) {
        test.body();
        ++passed;
      }
    }
  }
  std::printf("native: %d passed, 0 failed\n", passed);  // A failed check has aborted.
}
