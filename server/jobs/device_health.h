#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/mutex.h"

namespace tiletune {

// The devices that are set aside, each with its fault. Thread-safe.
class DeviceHealth {
 public:
  void SetAside(const std::string& device_id, const std::string& fault) {
    const MutexLock lock(mutex_);
    faults_[device_id] = fault;
  }

  void Restore(const std::string& device_id) {
    const MutexLock lock(mutex_);
    faults_.erase(device_id);
  }

  std::optional<std::string> FaultOf(const std::string& device_id) const {
    const MutexLock lock(mutex_);
    const auto found = faults_.find(device_id);
    return found == faults_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  mutable Mutex mutex_;
  std::map<std::string, std::string> faults_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tiletune
