tiletune_library(cpu_simd
  SOURCES simd/copy_ops.cc simd/dot_kernels.cc simd/outer_kernels.cc simd/softmax_ops.cc
          simd/strip_copy_ops.cc simd/strip_kernels.cc
  DEPENDS hwy::hwy
  NO_PRECOMPILED)
# Each of these files includes itself once for each instruction set.
set_target_properties(tiletune_cpu_simd PROPERTIES UNITY_BUILD OFF)
if(TILETUNE_SANITIZE MATCHES address)
  # That check keeps every vector in memory, which makes building and running far slower.
  target_compile_options(tiletune_cpu_simd PRIVATE -fno-sanitize-address-use-after-scope)
endif()

# What a program links to run the kernels.
tiletune_library(cpu_kernels
  SOURCES kernel.cc layout.cc matmul/base_tiles.cc matmul/block_product.cc matmul/kernel.cc
          matmul/orientation.cc matmul/panel_loader.cc matmul/plan.cc matmul/strip_product.cc
          matmul/weight_packer.cc rules.cc softmax/kernel.cc target.cc thread_pool.cc
  DEPENDS tiletune::cpu_simd tiletune::kernels)

tiletune_library(cpu_spaces
  SOURCES matmul/cost.cc matmul/micro_kernels.cc matmul/space.cc matmul/strip_cost.cc
          matmul/strip_proposals.cc softmax/cost.cc softmax/space.cc
  DEPENDS tiletune::cpu_kernels)

# What the daemon links to tune them.
tiletune_library(cpu_backend
  SOURCES backend.cc contention.cc guarded_buffer.cc runner.cc trial_data.cc
  DEPENDS tiletune::cpu_spaces)

# The C ABI.
add_library(tiletune_runtime SHARED runtime/choice.cc runtime/runtime.cc)
add_library(tiletune::runtime ALIAS tiletune_runtime)
tiletune_configure(tiletune_runtime)
target_link_libraries(tiletune_runtime PRIVATE tiletune::cpu_spaces)
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map")
target_link_options(tiletune_runtime PRIVATE "LINKER:--version-script=${exports},--as-needed")
set_target_properties(tiletune_runtime PROPERTIES
  SOVERSION 1 DEFINE_SYMBOL "" LINK_DEPENDS "${exports}" EXPORT_NAME runtime
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
