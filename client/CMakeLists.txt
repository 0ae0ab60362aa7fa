tiletune_library(client
  SOURCES bank.cc bundle.cc cache.cc client.cc held_tables.cc private_daemon.cc
  DEPENDS tiletune::core tiletune::stubs)

file(READ workload/model/families.toml FAMILY_TABLE)
file(READ workload/model/defaults.json FAMILY_DEFAULTS)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             workload/model/families.toml workload/model/defaults.json)
configure_file(workload/model/tables.cc.in family_tables.cc @ONLY)
tiletune_library(workload
  SOURCES workload/builder.cc workload/csv.cc workload/headroom.cc workload/input_file.cc
          workload/model/checkpoint.cc workload/model/config.cc workload/model/family.cc
          workload/model/formula.cc workload/model/json_file.cc workload/model/layers.cc
          workload/model/module_names.cc workload/model/projections.cc
          workload/model/quantisation.cc workload/model/safetensors.cc workload/native_csv.cc
          workload/numbers.cc workload/profile.cc workload/routing.cc workload/trace.cc
          workload/trace_events.cc workload/tunable_op.cc workload/workload.cc
          "${CMAKE_CURRENT_BINARY_DIR}/family_tables.cc"
  DEPENDS tiletune::core)
target_link_libraries(tiletune_workload PRIVATE PkgConfig::RE2 tomlplusplus::tomlplusplus ZLIB::ZLIB)
target_include_directories(tiletune_workload SYSTEM PRIVATE "${RAPIDJSON_INCLUDE_DIR}")

tiletune_library(report
  SOURCES report/analysis.cc report/charts.cc report/report.cc
  DEPENDS tiletune::workload)

tiletune_library(cli
  SOURCES cli/bank_sweep.cc cli/bundle_commands.cc cli/check_command.cc cli/commands.cc
          cli/doctor_command.cc cli/headroom_command.cc cli/invocation.cc cli/output.cc
          cli/output_file.cc cli/problem_flags.cc cli/progress_display.cc cli/record_notes.cc
          cli/run.cc cli/sweep.cc cli/table.cc cli/tables.cc cli/views.cc
          cli/workload_commands.cc cli/workload_input.cc
  DEPENDS tiletune::client tiletune::report CLI11::CLI11)
tiletune_program(tiletune SOURCES cli/main.cc DEPENDS tiletune::cli)
add_dependencies(tiletune tiletuned)
