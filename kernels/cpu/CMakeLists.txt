tiletune_library(cpu_simd
  SOURCES simd/copy_ops.cc simd/softmax_ops.cc simd/tile_ops.cc
  DEPENDS hwy::hwy
  NO_PRECOMPILED)

# What a program links to run the kernels.
tiletune_library(cpu_kernels
  SOURCES kernel.cc layout.cc matmul/block_product.cc matmul/kernel.cc matmul/orientation.cc
          matmul/panel_loader.cc matmul/plan.cc rules.cc softmax/kernel.cc target.cc thread_pool.cc
  DEPENDS tiletune::cpu_simd tiletune::kernels)

# What the daemon links to tune them.
tiletune_library(cpu_backend
  SOURCES backend.cc contention.cc guarded_buffer.cc matmul/cost.cc matmul/micro_kernels.cc matmul/space.cc
          runner.cc softmax/cost.cc softmax/space.cc trial_data.cc
  DEPENDS tiletune::cpu_kernels)
