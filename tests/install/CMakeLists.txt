# A project of its own, which knows tiletune only as installed.
cmake_minimum_required(VERSION 3.25)
project(uses_tiletune LANGUAGES C CXX)

find_package(tiletune 0.1 REQUIRED)

add_executable(packed_matmul ../../examples/packed_matmul.c)
target_link_libraries(packed_matmul tiletune::runtime)

link_libraries(tiletune::client tiletune::cpu_kernels)
add_executable(tuned_matmul ../../examples/tuned_matmul.cc)
# One program may hold the client and the run-time library, although both have the messages.
target_link_libraries(tuned_matmul -Wl,--no-as-needed tiletune::runtime)

# Each public header compiles alone, and the kernel ABI's as C too.
file(GLOB public RELATIVE "${PROJECT_SOURCE_DIR}/../../include" ../../include/tiletune/*.h)
add_library(public_headers OBJECT)
foreach(header IN LISTS public)
  file(CONFIGURE OUTPUT "${header}.cc" CONTENT "#include <${header}>\n")
  target_sources(public_headers PRIVATE "${PROJECT_BINARY_DIR}/${header}.cc")
endforeach()
file(CONFIGURE OUTPUT kernel_abi.c CONTENT "#include <tiletune/ascend_kernel.h>\n")
target_sources(public_headers PRIVATE "${PROJECT_BINARY_DIR}/kernel_abi.c")
