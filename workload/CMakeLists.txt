file(READ model/families.toml FAMILY_TABLE)
file(READ model/defaults.json FAMILY_DEFAULTS)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS model/families.toml model/defaults.json)
configure_file(model/tables.cc.in family_tables.cc @ONLY)
tiletune_proto_library(calls PROTOS calls.proto DEPENDS tiletune::messages)
tiletune_library(workload
  SOURCES builder.cc csv.cc grids.cc headroom.cc input_file.cc knobs_file.cc
          model/checkpoint.cc model/config.cc
          model/family.cc model/formula.cc model/json_file.cc model/layers.cc model/module_names.cc
          model/projections.cc model/quantisation.cc model/safetensors.cc native_csv.cc numbers.cc
          other_formats.cc profile.cc record.cc routing.cc trace.cc trace_events.cc trace_npu.cc
          trace_operators.cc trace_timeline.cc tracelens.cc tunable_op.cc workload.cc
          "${CMAKE_CURRENT_BINARY_DIR}/family_tables.cc"
  DEPENDS tiletune::core tiletune::calls)
target_link_libraries(tiletune_workload PRIVATE PkgConfig::RE2 tomlplusplus::tomlplusplus ZLIB::ZLIB)
target_include_directories(tiletune_workload SYSTEM PRIVATE "${RAPIDJSON_INCLUDE_DIR}")
