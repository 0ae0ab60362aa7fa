#pragma once

#include "tiletune/cpu_thread_pool.h"

namespace tiletune::bench {

// The peak rates of all cores together.
struct Limits {
  double gflops = 0;  // The rate of multiply-adds on registers.
  // The rate of memcpy on buffers larger than the caches, counting bytes read plus bytes written.
  double copy_gb_per_s = 0;
};

Limits MeasureLimits(cpu::ThreadPool& pool);

}  // namespace tiletune::bench
