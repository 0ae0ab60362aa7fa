#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune {

// What a key's kernel demands of the jobs that tune it: their time, how they are grouped, and what
// they time first. The defaults are those of a kernel that takes its tiling with each launch.
class JobKind {
 public:
  virtual ~JobKind() = default;

  // Whether the kernel reads its tilings once, when its process starts. Each sample then costs a
  // new worker, and only a stored tiling has ever been in use.
  virtual bool reads_tilings_at_start() const { return false; }
  // The most jobs that share one device at a time.
  virtual size_t group_size() const { return 1; }
  // About how long a job needs for its set-up, a few candidates and a playoff.
  virtual double least_seconds() const { return 1; }

  // The tiling that stands for the kernel's own choice, if it makes one. It is then the baseline,
  // and controls follow it to show whether the kernel heeds a tiling at all.
  virtual std::optional<v1::Tiling> OwnChoice() const { return std::nullopt; }

  // Whether the kernel cannot be given different tilings for two problems.
  virtual bool ShareTiling(const v1::Problem& /*a*/, const v1::Problem& /*b*/) const {
    return false;
  }

  virtual absl::Status RequireTunable(const v1::Problem& /*problem*/) const {
    return absl::OkStatus();
  }
  // Why none of these devices of a target can run such a job, if none can.
  virtual absl::Status RequireAbleDevice(std::span<const v1::Device> /*devices*/,
                                         const std::string& /*target*/) const {
    return absl::OkStatus();
  }
};

std::unique_ptr<const JobKind> JobKindOf(const v1::Query& key);

}  // namespace tiletune
