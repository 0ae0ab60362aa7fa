# What a client needs too, which takes no back end.
target_sources(tiletune_core PRIVATE bundle_reader.cc bundle_writer.cc held_tables.cc)

tiletune_library(answers
  SOURCES admission.cc answers.cc borrowing.cc merge.cc neighbours.cc record_index.cc table_index.cc
          tables.cc
  DEPENDS tiletune::kernels)
