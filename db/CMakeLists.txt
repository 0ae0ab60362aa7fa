tiletune_library(db
  SOURCES database_file.cc schema.cc sqlite.cc store.cc
  DEPENDS tiletune::core $<IF:$<TARGET_EXISTS:SQLite3::SQLite3>,SQLite3::SQLite3,SQLite::SQLite3>)
