# The core, which needs no Python. Configured alone, this folder builds the native tests.
cmake_minimum_required(VERSION 3.18...3.31)
project(tensorfill_core LANGUAGES CXX)

option(TENSORFILL_POSIX_ONLY "Leave out the calls that only Linux has" OFF)
option(TENSORFILL_EMULATE_AVX512 "For tests: run the AVX-512 loops on any x86, through SIMDe" OFF)
set(TENSORFILL_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "tensorfill needs GCC or Clang: its loops use their vector extensions")
endif()

set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(Threads REQUIRED)

add_library(tensorfill_options INTERFACE)
target_compile_features(tensorfill_options INTERFACE cxx_std_17)
target_compile_options(tensorfill_options INTERFACE -Wall -Wextra)
if(TENSORFILL_POSIX_ONLY)
  target_compile_definitions(tensorfill_options INTERFACE TENSORFILL_POSIX_ONLY)
endif()
if(TENSORFILL_SANITIZE)
  target_compile_options(tensorfill_options INTERFACE
    -fsanitize=${TENSORFILL_SANITIZE} -fno-sanitize-recover=all -g1)
  target_link_options(tensorfill_options INTERFACE -fsanitize=${TENSORFILL_SANITIZE})
endif()

add_library(tensorfill_core STATIC
  allocator.cpp
  borders.cpp
  dispatch.cpp
  fill.cpp
  fold.cpp
  numbers.cpp
  packing.cpp
  pad.cpp
  platform.cpp
  select.cpp
  spans.cpp
  stores.cpp
  texture.cpp
  thread_pool.cpp
  walk.cpp)
target_link_libraries(tensorfill_core PUBLIC tensorfill_options Threads::Threads)

function(add_instruction_set name)
  add_library(loops_${name} OBJECT isa/table.cpp)
  target_link_libraries(loops_${name} PRIVATE tensorfill_options)
  target_compile_definitions(loops_${name} PRIVATE TENSORFILL_ISA=${name} TENSORFILL_ISA_${name})
  target_compile_options(loops_${name} PRIVATE -falign-loops=32 ${ARGN})
  target_sources(tensorfill_core PRIVATE $<TARGET_OBJECTS:loops_${name}>)
endfunction()

# Ask the compiler, as dispatch.cpp does: CMAKE_SYSTEM_PROCESSOR can name the host instead.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" TENSORFILL_X86_64)
check_cxx_symbol_exists(__aarch64__ "" TENSORFILL_AARCH64)
add_instruction_set(portable)
if(TENSORFILL_X86_64)
  add_instruction_set(sse2)
  add_instruction_set(avx2 -mavx2 -mbmi -mpopcnt)
  if(TENSORFILL_EMULATE_AVX512)
    target_compile_definitions(tensorfill_options INTERFACE TENSORFILL_EMULATE_AVX512)
    add_instruction_set(avx512 -Wno-psabi -flax-vector-conversions)
  else()
    add_instruction_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mbmi -mbmi2 -mpopcnt
      -mprefer-vector-width=256)
  endif()
elseif(TENSORFILL_AARCH64)
  add_instruction_set(neon)
endif()

if(TENSORFILL_TESTS OR CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/*.cpp)
  add_executable(native_tests ${test_sources})
  target_link_libraries(native_tests PRIVATE tensorfill_core)
endif()
