tiletune_program(matmul_bench
  SOURCES matmul_bench.cc
  DEPENDS tiletune::backends tiletune::tuning tiletune::worker ${CMAKE_DL_LIBS})
add_dependencies(matmul_bench tiletune-worker)

tiletune_program(space_bench SOURCES space_bench.cc DEPENDS tiletune::search tiletune::test_kernels)

tiletune_program(replay_bench
  SOURCES replay_bench.cc
  DEPENDS tiletune::base tiletune::search CLI11::CLI11
  NO_PRECOMPILED)

tiletune_program(noise_bench SOURCES noise_bench.cc DEPENDS tiletune::tuning)

tiletune_program(search_bench SOURCES search_bench.cc DEPENDS tiletune::backends tiletune::server)
add_dependencies(search_bench tiletune-worker)

tiletune_program(lookup_bench SOURCES lookup_bench.cc DEPENDS tiletune::client tiletune::search)
add_dependencies(lookup_bench tiletuned)
