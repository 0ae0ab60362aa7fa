tiletune_program(tuned_matmul SOURCES tuned_matmul.cc DEPENDS tiletune::client tiletune::cpu_kernels)
