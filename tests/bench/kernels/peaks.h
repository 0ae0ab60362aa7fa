#pragma once

#include "tiletune/cpu_thread_pool.h"

namespace tiletune::bench {

// What all cores can do at best.
struct Limits {
  double gflops = 0;         // Multiply-adds in registers.
  double copy_gb_per_s = 0;  // memcpy, past the caches; bytes read plus bytes written.
};

Limits MeasureLimits(cpu::ThreadPool& pool);

}  // namespace tiletune::bench
