# What a client needs too, which takes no back end.
target_sources(tiletune_core PRIVATE held_tables.cc)

tiletune_library(answers
  SOURCES borrowing.cc neighbours.cc record_index.cc table_index.cc tables.cc
  DEPENDS tiletune::kernels)
