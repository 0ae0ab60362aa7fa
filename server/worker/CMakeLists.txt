tiletune_proto_library(worker_protocol PROTOS protocol.proto DEPENDS tiletune::messages)
tiletune_library(worker
  SOURCES serve.cc worker_device.cc
  DEPENDS tiletune::kernels tiletune::worker_protocol)
tiletune_program(tiletune-worker SOURCES main.cc DEPENDS tiletune::backends tiletune::worker)
