tiletune_library(client
  SOURCES bank.cc bank_file.cc bundle.cc cache.cc client.cc private_daemon.cc
  DEPENDS tiletune::core tiletune::stubs)

tiletune_library(report
  SOURCES report/analysis.cc report/charts.cc report/report.cc
  DEPENDS tiletune::workload)

tiletune_library(cli
  SOURCES cli/bank_commands.cc cli/bank_sweep.cc
          cli/bundle_commands.cc cli/check_command.cc cli/commands.cc
          cli/doctor_command.cc cli/flags.cc cli/headroom_command.cc cli/invocation.cc cli/output.cc
          cli/problem_flags.cc cli/progress_display.cc cli/record_notes.cc cli/report_command.cc
          cli/run.cc cli/shapes_commands.cc cli/sweep.cc cli/table.cc cli/tables.cc cli/views.cc
          cli/workload_commands.cc cli/workload_input.cc
          run/private_bank.cc run/run_folder.cc run/run_program.cc run/supervisor.cc
  DEPENDS tiletune::client tiletune::report CLI11::CLI11)
tiletune_program(tiletune SOURCES cli/main.cc DEPENDS tiletune::cli)
add_dependencies(tiletune tiletuned)
