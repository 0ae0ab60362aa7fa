#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "answers/answers.h"

namespace tiletune {

// Works out what new records and tables change in a set of answers, without changing it yet, so
// that a daemon can write the changes to its disk first.
class Merge {
 public:
  explicit Merge(const Answers& answers) : answers_(answers) {}

  // Checks a record or a table, and counts it in `counts`. The error says why it is rejected.
  absl::Status Add(const v1::Answer& given, v1::ImportResponse& counts);

  // Removes a table that the answers hold.
  void Remove(const v1::Answer& table);

  // The records to be put in, in this order.
  const std::vector<v1::Answer>& records() const { return records_; }
  // What each layer that changes is to have.
  std::vector<LayerTables> layers() const;

  void ApplyTo(Answers& answers) const;

 private:
  enum class Effect { kAdded, kReplaced, kNone };

  Effect AddRecord(v1::Answer record);
  Effect AddTable(const v1::Answer& table);
  std::vector<v1::Answer>& TablesBeside(const v1::Answer& table);

  const Answers& answers_;
  std::vector<v1::Answer> records_;
  absl::flat_hash_map<std::string, size_t> positions_;  // In `records_`, by a key's identity.
  std::map<std::string, LayerTables> layers_;
};

}  // namespace tiletune
