tiletune_proto_library(worker_protocol PROTOS protocol.proto DEPENDS tiletune::messages)
tiletune_library(worker
  SOURCES compile_pool.cc python_device.cc serve.cc worker_device.cc
  DEPENDS tiletune::cpu_backend tiletune::user_backend tiletune::worker_protocol)
tiletune_program(tiletune-worker SOURCES main.cc DEPENDS tiletune::backends tiletune::worker)
