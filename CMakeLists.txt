cmake_minimum_required(VERSION 3.25)
project(tiletune VERSION 0.1.0 LANGUAGES CXX)

option(TILETUNE_TESTS "Build the tests and benchmarks" ON)
option(TILETUNE_WERROR "Treat compiler warnings as errors" OFF)
set(TILETUNE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(base)
add_subdirectory(proto)
add_subdirectory(kernels)
add_subdirectory(db)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(examples)

if(TILETUNE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
