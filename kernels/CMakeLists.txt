target_sources(tiletune_core PRIVATE stock_operator.cc)
tiletune_library(kernels
  SOURCES backend_options.cc catalog.cc job_kind.cc probes.cc seed_banks.cc space.cc
  DEPENDS tiletune::core)

add_subdirectory(ascend)
add_subdirectory(cpu)
add_subdirectory(user)

tiletune_library(backends
  SOURCES built_in_backends.cc
  DEPENDS tiletune::ascend_backend tiletune::cpu_backend tiletune::user_backend)
