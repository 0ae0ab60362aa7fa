#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

namespace tiletune {

// The devices that are set aside, and why. Thread-safe.
class DeviceHealth {
 public:
  void SetAside(const std::string& device_id, const std::string& fault) {
    const std::scoped_lock lock(mutex_);
    faults_[device_id] = fault;
  }

  void Restore(const std::string& device_id) {
    const std::scoped_lock lock(mutex_);
    faults_.erase(device_id);
  }

  std::optional<std::string> FaultOf(const std::string& device_id) const {
    const std::scoped_lock lock(mutex_);
    const auto found = faults_.find(device_id);
    return found == faults_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::string> faults_;
};

}  // namespace tiletune
