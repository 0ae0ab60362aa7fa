# Protobuf aborts if a file is registered twice, so the client and the run-time library must share one
# copy of the messages, however a process comes to load both.
tiletune_proto_library(messages SHARED
  PROTOS tiletune/v1/ascend.proto tiletune/v1/cube_tiling.proto tiletune/v1/problem.proto
         tiletune/v1/record.proto tiletune/v1/service.proto tiletune/v1/tiling.proto)
set_target_properties(tiletune_messages PROPERTIES
  SOVERSION "${PROJECT_VERSION}" DEFINE_SYMBOL "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
target_link_options(tiletune_messages PRIVATE "LINKER:-Bsymbolic-functions")
tiletune_proto_library(stubs GRPC
  PROTOS tiletune/v1/service.proto
  DEPENDS tiletune::messages gRPC::grpc++)
