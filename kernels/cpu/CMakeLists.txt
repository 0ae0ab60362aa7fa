if(TILETUNE_SIMD_LIBRARY)
  tiletune_library(cpu_simd
    SOURCES "${PROJECT_BINARY_DIR}/precompiled.cc"
    DEPENDS "${TILETUNE_SIMD_LIBRARY}" hwy::hwy
    NO_PRECOMPILED)
else()
  tiletune_library(cpu_simd
    SOURCES simd/copy_ops.cc simd/dot_kernels.cc simd/outer_kernels.cc simd/quantise_ops.cc
            simd/softmax_ops.cc simd/stream_kernels.cc simd/strip_copy_ops.cc simd/strip_kernels.cc
    DEPENDS hwy::hwy
    NO_PRECOMPILED)
endif()
# Each of these files includes itself once for each instruction set.
set_target_properties(tiletune_cpu_simd PROPERTIES UNITY_BUILD OFF)
if(TILETUNE_SANITIZE MATCHES address)
  # That check keeps every vector in memory, which makes building and running far slower.
  target_compile_options(tiletune_cpu_simd PRIVATE -fno-sanitize-address-use-after-scope)
endif()

# What a program links to run the kernels.
tiletune_library(cpu_kernels
  SOURCES amx/ops.cc kernel.cc layout.cc matmul/base_tiles.cc matmul/block_product.cc
          matmul/kernel.cc matmul/orientation.cc matmul/panel_loader.cc matmul/plan.cc
          matmul/row_quantiser.cc matmul/stream_product.cc matmul/strip_product.cc
          matmul/weight_packer.cc rules.cc softmax/kernel.cc target.cc thread_pool.cc
  DEPENDS tiletune::cpu_simd tiletune::kernels)

tiletune_library(cpu_spaces
  SOURCES matmul/cost.cc matmul/micro_kernels.cc matmul/space.cc matmul/stream_cost.cc
          matmul/strip_cost.cc matmul/strip_proposals.cc softmax/cost.cc softmax/space.cc
  DEPENDS tiletune::cpu_kernels)

# What the daemon links to tune them.
tiletune_library(cpu_backend
  SOURCES backend.cc contention.cc guarded_buffer.cc neighbours.cc runner.cc trial_data.cc
  DEPENDS tiletune::cpu_spaces)
