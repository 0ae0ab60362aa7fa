tiletune_test(workload_test
  SOURCES ascend_profile_test.cc model_test.cc trace_test.cc workload_test.cc
  DEPENDS tiletune::workload)
