# A project of its own, which knows tiletune only as installed.
cmake_minimum_required(VERSION 3.25)
project(uses_tiletune LANGUAGES CXX)

find_package(tiletune 0.1 REQUIRED)
add_executable(tuned_matmul ../../examples/tuned_matmul.cc)
target_link_libraries(tuned_matmul PRIVATE tiletune::client tiletune::cpu_kernels)
