# The chips' figures, the form of a launch, the stock operators' descriptions and the toolkit's
# version, which the client needs too.
target_sources(tiletune_core PRIVATE
  host/toolkit.cc model/attainable.cc model/cube_tiling.cc model/matmul_layout.cc model/matmul_rules.cc
  model/soc.cc model/softmax_layout.cc stock/bank_key.cc stock/bank_line.cc stock/bank_operator.cc
  stock/gemm/description.cc stock/gemm/entry.cc stock/matmul_v3/bank_entry.cc
  stock/matmul_v3/description.cc)

# Pure arithmetic: what is legal, what to try, and what a kernel is given.
tiletune_library(ascend_spaces
  SOURCES model/cost_model.cc host/plans.cc spaces/matmul_proposals.cc
          spaces/matmul_space.cc spaces/softmax_space.cc stock/bank_space.cc
          stock/gemm/proposals.cc stock/gemm/space.cc stock/matmul_v3/deterministic_split_k.cc
          stock/matmul_v3/rules.cc stock/matmul_v3/space.cc stock/stock_kernel.cc
          stock/vendor_call.cc
  DEPENDS tiletune::kernels)

file(GLOB device_files CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/device/*")
set(embedded "${CMAKE_CURRENT_BINARY_DIR}/device_sources.cc")
add_custom_command(
  OUTPUT "${embedded}"
  COMMAND "${CMAKE_COMMAND}" "-DOUT=${embedded}" "-DFILES=${device_files}"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/host/embed_sources.cmake"
  DEPENDS ${device_files} host/embed_sources.cmake
  VERBATIM)
add_custom_target(tiletune_device_sources DEPENDS "${embedded}")
add_dependencies(tiletune_generated tiletune_device_sources)

tiletune_proto_library(ascend_inventory SHARED PROTOS host/inventory.proto DEPENDS tiletune::messages)
tiletune_library(ascend_backend
  SOURCES backend.cc host/acl.cc host/compiler.cc host/device_buffer.cc
          host/kernel_call.cc host/npu.cc host/runner.cc host/survey.cc
          host/timer_exam.cc host/utilisation_watch.cc stock/aclnn.cc
          stock/aclnn_step.cc stock/confirmation.cc stock/stock_call.cc "${embedded}"
  DEPENDS tiletune::ascend_inventory tiletune::ascend_spaces ${CMAKE_DL_LIBS})
tiletune_program(tiletune-npu-survey SOURCES host/survey_main.cc DEPENDS tiletune::ascend_backend)
