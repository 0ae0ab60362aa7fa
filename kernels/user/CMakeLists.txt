tiletune_proto_library(user_library SHARED PROTOS library.proto DEPENDS tiletune::messages)
tiletune_library(user_backend
  SOURCES backend.cc library.cc sampling.cc space.cc
  DEPENDS tiletune::kernels tiletune::user_library)
