tiletune_library(client
  SOURCES client.cc private_daemon.cc query_text.cc
  DEPENDS tiletune::proto tiletune::stubs)

tiletune_library(cli
  SOURCES cli/check_command.cc cli/commands.cc cli/doctor_command.cc cli/invocation.cc
          cli/problem_flags.cc cli/progress_display.cc cli/table.cc cli/views.cc
  DEPENDS tiletune::client CLI11::CLI11)
tiletune_program(tiletune SOURCES cli/main.cc DEPENDS tiletune::cli)
add_dependencies(tiletune tiletuned)
