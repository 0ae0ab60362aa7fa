find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# Test code is built without optimisation, which halves its build time.
set(test_options ${TILETUNE_WARNINGS} -O0 -Wno-sign-compare)
add_library(tiletune_test_precompiled OBJECT "${PROJECT_BINARY_DIR}/precompiled.cc")
target_link_libraries(tiletune_test_precompiled PRIVATE tiletune::core GTest::gmock)
target_compile_options(tiletune_test_precompiled PRIVATE ${test_options})
target_precompile_headers(tiletune_test_precompiled PRIVATE
  <filesystem> <future> <random> support/expect.h)

function(tiletune_test name)
  tiletune_program(${name} ${ARGN} NO_PRECOMPILED)
  target_link_libraries(${name} PRIVATE GTest::gmock_main)
  target_compile_options(${name} PRIVATE ${test_options})
  target_precompile_headers(${name} REUSE_FROM tiletune_test_precompiled)
  target_compile_definitions(${name} PRIVATE TILETUNE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES LABELS ${name})
endfunction()

tiletune_library(test_kernels
  SOURCES support/amx_model.cc support/instruction_sets.cc support/naive.cc support/random_cases.cc
  DEPENDS tiletune::backends)

tiletune_test(kernels_test
  SOURCES kernels/catalog_test.cc kernels/cpu/amx_model_test.cc kernels/cpu/amx_test.cc
          kernels/cpu/contention_test.cc kernels/cpu/neighbours_test.cc kernels/cpu/kernel_test.cc
          kernels/cpu/space_test.cc kernels/cpu/target_test.cc kernels/cpu/thread_pool_test.cc
          ops/block_schedule_test.cc ops/reference_test.cc runtime/runtime_test.cc
          ../runtime/choice.cc
  DEPENDS tiletune::answers tiletune::runtime tiletune::test_kernels)

tiletune_test(ascend_test
  SOURCES kernels/ascend/device_test.cc kernels/ascend/gemm_test.cc kernels/ascend/rules_test.cc
          kernels/ascend/space_test.cc kernels/ascend/stock_test.cc
  DEPENDS tiletune::test_kernels)
target_include_directories(ascend_test PRIVATE support/ascendc)

tiletune_test(unit_test
  SOURCES answers/borrowing_test.cc answers/lookup_test.cc answers/merge_test.cc
          api/field_text_test.cc
          base/child_process_test.cc client/report_test.cc db/store_test.cc server/anonymous_test.cc
          server/daemon_config_test.cc server/guide_test.cc server/job_queue_test.cc
          server/layer_cover_test.cc server/overflow_guard_test.cc
          server/records_test.cc server/resident_driver_test.cc
          server/restart_driver_test.cc server/search_test.cc server/statistics_test.cc
          server/sweep_plan_test.cc server/user_kernel_test.cc
  DEPENDS tiletune::backends tiletune::cli tiletune::daemon_config tiletune::server)

add_subdirectory(workload)

tiletune_program(faulty_worker
  SOURCES support/faulty_worker.cc
  DEPENDS tiletune::cpu_backend tiletune::worker)

tiletune_program(cache_probe SOURCES support/cache_probe.cc DEPENDS tiletune::client ${CMAKE_DL_LIBS})
add_dependencies(cache_probe tiletune_runtime)

add_library(faulty_disk MODULE support/faulty_disk.cc)
target_compile_options(faulty_disk PRIVATE ${TILETUNE_WARNINGS})
set_target_properties(faulty_disk PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

tiletune_library(test_probes SOURCES support/probes.cc DEPENDS tiletune::base tiletune::health_stubs)

tiletune_test(e2e_test
  SOURCES e2e/access_test.cc e2e/ascend_test.cc e2e/bank_test.cc e2e/cli_test.cc e2e/cover_test.cc
          e2e/deployment_test.cc e2e/drill_test.cc e2e/record_trust_test.cc e2e/jobs_test.cc
          e2e/ascend_host_test.cc e2e/bank_serving_test.cc
          e2e/load_test.cc e2e/database_file_test.cc e2e/operations_test.cc e2e/rollout_test.cc
          e2e/erasing_test.cc e2e/service_test.cc e2e/stored_formats_test.cc e2e/toy_test.cc support/processes.cc
  DEPENDS tiletune::client tiletune::test_probes)
add_subdirectory(support/fake_cann)
add_subdirectory(support/toy)
add_dependencies(e2e_test
  fake_acl fake_aclnn fake_model faulty_disk faulty_worker own_kernel tiletune tiletuned toy tuned_matmul)

# Benchmarks are built on request. The linter compiles them all, so none can rot.
add_subdirectory(bench EXCLUDE_FROM_ALL)
