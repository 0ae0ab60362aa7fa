#pragma once

#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "tests/support/processes.h"

namespace tiletune::test {

inline std::vector<std::string> Lines(const std::string& text) {
  return absl::StrSplit(text, '\n', absl::SkipEmpty());
}

// A daemon's test that works with stored records, bundles and workload files.
class RecordsTest : public DaemonTest {
 protected:
  // Writes a file, and returns its path after a space, to be added to a command line.
  std::string File(const std::string& name, const std::string& contents) const {
    WriteFile(folder_ / name, contents);
    return " " + folder_ / name;
  }

  size_t Stored() const { return Lines(OutputOf("list --json")).size(); }

  // A record as if measured on another host. `seconds` serves as both its date and its time.
  v1::Answer Record(int m, const std::string& target, int64_t seconds,
                    bool converged = false) const {
    v1::Query query = QueryFor(absl::StrCat("matmul {m: ", m, " n: 256 k: 256}"));
    query.set_target(target);
    query.set_kernel_version("1");
    v1::Answer record = Must(Connect().ListCandidates(query, 1)).front();
    record.set_source(v1::SOURCE_MEASURED);
    record.set_time_us(static_cast<double>(seconds));
    record.mutable_provenance()->mutable_time()->set_seconds(seconds);
    record.mutable_search()->set_converged(converged);
    return record;
  }

  // Runs a command on a database of the test's folder, with no daemon.
  Finished Alone(const std::string& db, const std::string& arguments) const {
    return RunProgram(
        absl::StrSplit("tiletune --db " + folder_ / db + " " + arguments, ' ', absl::SkipEmpty()));
  }
};

}  // namespace tiletune::test
