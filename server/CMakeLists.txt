tiletune_library(search
  SOURCES measure/race.cc measure/statistics.cc measure/student_t.cc search/embedding.cc
          search/forest.cc search/gaussian_process.cc search/guide.cc search/need_model.cc
          search/search.cc
  NO_PRECOMPILED)
target_link_libraries(tiletune_search PRIVATE Eigen3::Eigen)
target_include_directories(tiletune_search SYSTEM PRIVATE "${BOOST_MATH_INCLUDE_DIR}")
tiletune_library(tuning
  SOURCES tuning/budget.cc tuning/candidates.cc tuning/disturbance.cc tuning/engine.cc
          tuning/experience.cc tuning/launch_planner.cc tuning/overflow_guard.cc tuning/playoff.cc
          tuning/race.cc
          tuning/resident_driver.cc tuning/restart_driver.cc tuning/rounds.cc tuning/screening.cc
          tuning/trial_log.cc tuning/verdict.cc
  DEPENDS tiletune::kernels tiletune::search)
target_link_libraries(tiletune_tuning PRIVATE PkgConfig::RE2)

add_subdirectory(worker)

tiletune_library(log SOURCES monitor/log.cc DEPENDS tiletune::base spdlog::spdlog NO_PRECOMPILED)
target_include_directories(tiletune_log SYSTEM PRIVATE "${RAPIDJSON_INCLUDE_DIR}")
tiletune_library(server
  SOURCES cover/cover_run.cc cover/layer_cover.cc cover/table_rows.cc doctor/anonymous.cc
          doctor/device_exam.cc doctor/doctor.cc jobs/device_lock.cc jobs/job.cc jobs/job_queue.cc
          jobs/job_runner.cc jobs/miss_saver.cc jobs/miss_tuner.cc jobs/past_trials.cc
          jobs/scheduler.cc jobs/sweep.cc jobs/sweep_plan.cc jobs/sweep_run.cc jobs/sweeper.cc
          monitor/metrics.cc monitor/monitor.cc rpc/handlers.cc rpc/listen_address.cc
          rpc/local_users.cc rpc/request_limits.cc store/backup.cc store/key_order.cc store/miss_log.cc
          store/record_filter.cc store/records.cc
  DEPENDS tiletune::answers tiletune::db tiletune::log tiletune::tuning tiletune::worker
          prometheus-cpp::pull)

tiletune_proto_library(health PROTOS rpc/health.proto)
if(TILETUNE_TESTS)
  tiletune_proto_library(health_stubs GRPC PROTOS rpc/health.proto DEPENDS tiletune::health gRPC::grpc++)
endif()
tiletune_library(daemon_config
  SOURCES daemon_config.cc
  DEPENDS tiletune::base tomlplusplus::tomlplusplus
  NO_PRECOMPILED)

# All of tiletuned but the choice of its back ends.
tiletune_library(daemon
  SOURCES command_line.cc daemon.cc rpc/rpc_server.cc rpc/tuner_service.cc stop_signal.cc
  DEPENDS tiletune::daemon_config tiletune::server CLI11::CLI11 gRPC::grpc++
          $<LINK_LIBRARY:WHOLE_ARCHIVE,tiletune::health> gRPC::grpc++_reflection)
tiletune_program(tiletuned SOURCES main.cc DEPENDS tiletune::backends tiletune::daemon)
add_dependencies(tiletuned tiletune-npu-survey tiletune-worker)
