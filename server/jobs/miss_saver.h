#pragma once

#include <thread>

#include "server/store/records.h"

namespace tiletune {

// Writes the miss log to the database every few seconds and when destroyed, so that a lookup never
// has to touch the disk.
class MissSaver {
 public:
  explicit MissSaver(Records& records);

 private:
  void Save();

  Records& records_;
  std::jthread thread_;
};

}  // namespace tiletune
