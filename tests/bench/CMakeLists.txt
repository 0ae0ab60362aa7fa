# deploy/bench.sh installs the rivals, whose headers kernel_bench needs.
set(rivals "${PROJECT_SOURCE_DIR}/.tools/bench")
if(EXISTS "${rivals}/include/dnnl.h" AND EXISTS "${rivals}/include/cblas.h")
  tiletune_program(kernel_bench
    SOURCES kernels/blas.cc kernels/contest.cc kernels/main.cc kernels/match.cc
            kernels/multiply_adds.cc kernels/onednn.cc kernels/peaks.cc kernels/results.cc
            kernels/suite.cc
    DEPENDS tiletune::backends tiletune::tuning tiletune::worker tiletune::workload ${CMAKE_DL_LIBS}
            "${rivals}/lib/libdnnl.so")
  target_link_options(kernel_bench PRIVATE -Wl,--allow-shlib-undefined)
  target_include_directories(kernel_bench SYSTEM PRIVATE "${rivals}/include")
  add_dependencies(kernel_bench tiletune-worker)
  # The rivals' libraries are there too, with the newer libstdc++ that they need.
  set_target_properties(kernel_bench PROPERTIES BUILD_RPATH "${rivals}/lib")
endif()

tiletune_program(space_bench SOURCES space_bench.cc DEPENDS tiletune::search tiletune::test_kernels)

tiletune_program(ascend_log_bench
  SOURCES ascend_log_bench.cc
  DEPENDS tiletune::backends tiletune::search tiletune::workload)

tiletune_program(replay_bench
  SOURCES replay_bench.cc
  DEPENDS tiletune::base tiletune::search CLI11::CLI11
  NO_PRECOMPILED)

tiletune_program(noise_bench SOURCES noise_bench.cc DEPENDS tiletune::tuning)

tiletune_program(search_bench
  SOURCES search_bench.cc
  DEPENDS tiletune::backends tiletune::client tiletune::server)
add_dependencies(search_bench tiletuned tiletune-worker)

tiletune_program(transfer_bench
  SOURCES transfer/main.cc transfer/tables.cc
  DEPENDS tiletune::backends tiletune::server)
add_dependencies(transfer_bench tiletune-worker)

tiletune_program(lookup_bench SOURCES lookup_bench.cc DEPENDS tiletune::client tiletune::search)
add_dependencies(lookup_bench tiletuned)

tiletune_program(load_bench SOURCES load_bench.cc DEPENDS tiletune::client tiletune::test_probes)
add_dependencies(load_bench tiletuned)

tiletune_program(contention_bench
  SOURCES contention_bench.cc
  DEPENDS tiletune::backends tiletune::client tiletune::server)
add_dependencies(contention_bench tiletuned tiletune-worker)

tiletune_program(fit_prior
  SOURCES prior/fit.cc prior/main.cc prior/measure.cc prior/timings.cc
  DEPENDS tiletune::base tiletune::cpu_backend Eigen3::Eigen)
