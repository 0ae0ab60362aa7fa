// Tables of tilings along one size; v1::Table says what they hold.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune {

// The most sizes in a table. Each is checked for legality when the table is made or imported.
constexpr int64_t kMostTableSizes = 131072;

// The keys that differ only in one size of their problem.
class Layer {
 public:
  // The layer of a canonical key, along the size at `index` of its operator's TableSizesOf.
  Layer(v1::Query key, size_t index);

  // Nothing if the key's problem has no size of this name.
  static std::optional<Layer> Along(const v1::Query& key, absl::string_view size);
  // The layers of a canonical key, along each of its sizes.
  static std::vector<Layer> AllOf(const v1::Query& key);
  // The layer of a stored table.
  static std::optional<Layer> Of(const v1::Answer& table);

  const std::string& size_name() const { return size_name_; }
  // The size of the key that the layer was made from.
  int64_t size() const { return size_; }

  v1::Query KeyAt(int64_t size) const;

  // Equal for the layers of any two keys that differ only in this size and in the kernel's version.
  std::string Identity() const;

  // A row's tiling, fitted to a size.
  v1::Tiling TilingAt(const v1::TableRow& row, int64_t size) const;

 private:
  v1::Problem ProblemAt(int64_t size) const;

  v1::Query key_;
  size_t index_;
  std::string size_name_;
  int64_t size_;
};

// All the tables of one layer and one kernel version.
struct LayerTables {
  v1::Query key;  // As LayerKeyOf gives it.
  std::vector<v1::Answer> tables;
};

// What the tables of one layer and kernel version share: their key, with 0 for the size that
// varies.
v1::Query LayerKeyOf(const v1::Answer& table);

// The row that holds a size, or null.
const v1::TableRow* RowOf(const v1::Table& table, int64_t size);

// The tiling that a table gives a canonical problem. `stored` is an answer with the table. Nothing
// if the problem is of another layer, or lies outside the table.
std::optional<v1::Tiling> TilingFromTable(const v1::Answer& stored, const v1::Problem& problem);

// Such as "m 1..512 in 7 rows".
std::string DescribeTable(const v1::Table& table);

}  // namespace tiletune
