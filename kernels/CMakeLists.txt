tiletune_library(kernels
  SOURCES adaptation.cc backend_options.cc catalog.cc constraints.cc core_grids.cc
          space.cc tiling_rules.cc
  DEPENDS tiletune::proto)
tiletune_library(check
  SOURCES check/matmul_case.cc check/patterns.cc check/softmax_case.cc
  DEPENDS tiletune::kernels)

add_subdirectory(ascend)
add_subdirectory(cpu)

tiletune_library(backends
  SOURCES built_in_backends.cc
  DEPENDS tiletune::ascend_backend tiletune::cpu_backend)
