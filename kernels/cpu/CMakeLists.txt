tiletune_library(cpu_simd
  SOURCES simd/copy_ops.cc simd/softmax_ops.cc simd/tile_ops.cc
  DEPENDS hwy::hwy
  NO_PRECOMPILED)

# What a program links to run the kernels.
tiletune_library(cpu_kernels
  SOURCES block_product.cc kernel.cc layout.cc matmul_kernel.cc matmul_plan.cc orientation.cc
          panel_loader.cc rules.cc softmax_kernel.cc target.cc thread_pool.cc
  DEPENDS tiletune::cpu_simd tiletune::kernels)

# What the daemon links to tune them.
tiletune_library(cpu_backend
  SOURCES backend.cc guarded_buffer.cc matmul_cost.cc matmul_space.cc micro_kernels.cc runner.cc
          softmax_cost.cc softmax_space.cc trial_data.cc
  DEPENDS tiletune::check tiletune::cpu_kernels)
