tiletune_library(search
  SOURCES measure/race.cc measure/statistics.cc search/embedding.cc search/gaussian_process.cc
          search/search.cc
  NO_PRECOMPILED)
target_link_libraries(tiletune_search PRIVATE Eigen3::Eigen)
tiletune_library(tuning
  SOURCES tuning/bank_round.cc tuning/bank_search.cc tuning/finals.cc tuning/referee.cc
          tuning/tuner.cc
  DEPENDS tiletune::kernels tiletune::search)

add_subdirectory(worker)

tiletune_library(log SOURCES log.cc DEPENDS spdlog::spdlog NO_PRECOMPILED)
target_include_directories(tiletune_log SYSTEM PRIVATE "${RAPIDJSON_INCLUDE_DIR}")
tiletune_library(server
  SOURCES backup.cc doctor.cc jobs/device_lock.cc jobs/job.cc jobs/job_queue.cc jobs/job_runner.cc
          jobs/miss_keeper.cc jobs/scheduler.cc jobs/sweep_plan.cc jobs/sweeper.cc lookup/lookup.cc
          lookup/miss_log.cc lookup/neighbours.cc lookup/record_index.cc lookup/seed_banks.cc
          metrics.cc monitor.cc records.cc rpc/handlers.cc rpc/listen_address.cc
  DEPENDS tiletune::db tiletune::log tiletune::tuning tiletune::worker prometheus-cpp::pull)

tiletune_proto_library(health PROTOS rpc/health.proto)
if(TILETUNE_TESTS)
  tiletune_proto_library(health_stubs GRPC PROTOS rpc/health.proto DEPENDS tiletune::health gRPC::grpc++)
endif()
tiletune_program(tiletuned
  SOURCES daemon.cc main.cc rpc/rpc_server.cc
  DEPENDS tiletune::backends tiletune::server tiletune::stubs CLI11::CLI11
          $<LINK_LIBRARY:WHOLE_ARCHIVE,tiletune::health> gRPC::grpc++_reflection)
add_dependencies(tiletuned tiletune-npu-survey tiletune-worker)
