tiletune_proto_library(messages SHARED
  PROTOS tiletune/v1/ascend.proto tiletune/v1/cube_tiling.proto tiletune/v1/problem.proto
         tiletune/v1/record.proto tiletune/v1/service.proto tiletune/v1/tiling.proto)
tiletune_proto_library(stubs GRPC
  PROTOS tiletune/v1/service.proto
  DEPENDS tiletune::messages gRPC::grpc++)
