# Pure arithmetic: what is legal, what to try, and what a kernel is given.
tiletune_library(ascend_spaces
  SOURCES cost_model.cc cube_tiling.cc matmul_layout.cc matmul_proposals.cc matmul_rules.cc
          matmul_space.cc plans.cc soc.cc softmax_layout.cc softmax_space.cc stock_rules.cc
          stock_space.cc
  DEPENDS tiletune::kernels)

file(GLOB device_files CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/device/*")
set(embedded "${CMAKE_CURRENT_BINARY_DIR}/device_sources.cc")
add_custom_command(
  OUTPUT "${embedded}"
  COMMAND "${CMAKE_COMMAND}" "-DOUT=${embedded}" "-DFILES=${device_files}"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/embed_sources.cmake"
  DEPENDS ${device_files} embed_sources.cmake
  VERBATIM)

tiletune_proto_library(ascend_inventory PROTOS inventory.proto DEPENDS tiletune::messages)
tiletune_library(ascend_backend
  SOURCES acl.cc aclnn.cc backend.cc compiler.cc device_buffer.cc npu.cc runner.cc survey.cc
          toolkit.cc "${embedded}"
  DEPENDS tiletune::ascend_inventory tiletune::ascend_spaces tiletune::check ${CMAKE_DL_LIBS})
tiletune_program(tiletune-npu-survey SOURCES survey_main.cc DEPENDS tiletune::ascend_backend)
