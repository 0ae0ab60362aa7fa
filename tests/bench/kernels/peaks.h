#pragma once

#include <optional>
#include <string>

#include "kernels/cpu/guarded_buffer.h"
#include "tests/bench/kernels/contest.h"
#include "tiletune/cpu_thread_pool.h"
#include "tiletune/v1/tiling.pb.h"

namespace tiletune::bench {

// What the machine can do at most. A limit is an entrant too, so that it drifts with the others.
struct Limit {
  Entrant entrant;
  // The time that the limit allows the problem, over the time of one of the entrant's launches.
  double scale = 1;
};

// The rates of all cores together: of reading memory, and of multiply-adds on registers.
class Peaks {
 public:
  // Finds the fastest number of streams to read in.
  static absl::StatusOr<Peaks> Create(cpu::ThreadPool& pool);

  // Reading B for a matmul of up to four rows, and the peak of its type for a large one. Nothing
  // for other problems. The entrant must not outlive this object.
  std::optional<Limit> LimitOf(const v1::Problem& problem);

  // Measures each rate, and gives them in words.
  std::string Describe();

 private:
  Peaks(cpu::ThreadPool& pool, cpu::GuardedBuffer memory)
      : pool_(pool), memory_(std::move(memory)) {}

  void ReadNextPiece();
  double Multiply(v1::CpuMicroKernel kind, v1::Dtype dtype);
  v1::CpuMicroKernel FastestKind(v1::Dtype dtype);

  cpu::ThreadPool& pool_;
  cpu::GuardedBuffer memory_;
  int64_t next_piece_ = 0;
  int streams_ = 1;
};

}  // namespace tiletune::bench
