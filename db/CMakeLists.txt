tiletune_library(db
  SOURCES database_file.cc file_watch.cc migrations.cc schema.cc sqlite.cc store.cc store_misses.cc
          store_records.cc store_sweeps.cc
  DEPENDS tiletune::core $<IF:$<TARGET_EXISTS:SQLite3::SQLite3>,SQLite3::SQLite3,SQLite::SQLite3>)
