#include "server/rpc/request_limits.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "api/limits.h"
#include "base/status_macros.h"
#include "google/protobuf/io/coded_stream.h"

namespace tiletune {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;

// A "part" is a field that takes memory of its own once parsed: a message, a string, a list or an
// unknown field. The fullest real item has about 35, and four more for each of 32 knobs. The total
// keeps a parsed request to a few hundred megabytes, and leaves a sweep's items 20 parts each.
constexpr int64_t kPartsOfAnItem = 192;
constexpr int64_t kPartsBesideItems = 4096;
constexpr int64_t kMostParts = 2000000;
// The type of a tiling's knobs can contain itself. No valid request is nested half this deep.
constexpr int kDeepest = 16;

enum WireType { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };

absl::Status Malformed() {
  return absl::InvalidArgumentError("the request is not a valid message");
}

class Scanner {
 public:
  Scanner(CodedInputStream& input, int most_items)
      : input_(input),
        most_items_(most_items),
        most_parts_(std::min(kPartsBesideItems + kPartsOfAnItem * most_items, kMostParts)) {}

  absl::Status Scan(const Descriptor& type, int depth) {
    while (input_.BytesUntilLimit() > 0) {
      const uint32_t tag = input_.ReadTag();
      const FieldDescriptor* field = type.FindFieldByNumber(static_cast<int>(tag >> 3));
      const uint32_t wire_type = tag & 7;
      // A plain number overwrites the one before, but only if it has the wire type of its field.
      const bool overwrites = field != nullptr && !field->is_repeated() &&
                              wire_type == WireTypeOf(*field) && wire_type != kLengthDelimited;
      if (!overwrites && ++parts_ > most_parts_) {
        return absl::ResourceExhaustedError(
            absl::StrCat("the request has more than ", most_parts_, " parts"));
      }
      if (depth == 0 && field != nullptr && field->is_repeated() && ++items_ > most_items_) {
        return absl::ResourceExhaustedError(
            absl::StrCat(field->name(), " has too many items, above the limit of ", most_items_));
      }
      if (wire_type == kLengthDelimited) {
        TT_RETURN_IF_ERROR(ScanNested(field, depth));
      } else if (tag == 0 || !SkipNumber(wire_type)) {
        return Malformed();
      }
    }
    return absl::OkStatus();
  }

 private:
  static uint32_t WireTypeOf(const FieldDescriptor& field) {
    if (field.cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE ||
        field.cpp_type() == FieldDescriptor::CPPTYPE_STRING)
      return kLengthDelimited;
    return field.cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE ? kFixed64 : kVarint;
  }

  absl::Status ScanNested(const FieldDescriptor* field, int depth) {
    int length = 0;
    if (!input_.ReadVarintSizeAsInt(&length) || length > input_.BytesUntilLimit())
      return Malformed();
    if (length > kMaxItemBytes) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "an item of the request has ", length, " bytes, above the limit of ", kMaxItemBytes));
    }
    if (field == nullptr || field->message_type() == nullptr)
      return input_.Skip(length) ? absl::OkStatus() : Malformed();
    if (depth == kDeepest) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the request is nested more than ", kDeepest, " deep"));
    }
    const CodedInputStream::Limit outer = input_.PushLimit(length);
    TT_RETURN_IF_ERROR(Scan(*field->message_type(), depth + 1));
    input_.PopLimit(outer);
    return absl::OkStatus();
  }

  bool SkipNumber(uint32_t wire_type) {
    uint64_t ignored = 0;
    if (wire_type == kVarint) return input_.ReadVarint64(&ignored);
    return (wire_type == kFixed64 && input_.Skip(8)) || (wire_type == kFixed32 && input_.Skip(4));
  }

  CodedInputStream& input_;
  int most_items_;
  int64_t most_parts_;
  int items_ = 0;
  int64_t parts_ = 0;
};

}  // namespace

absl::Status RequireWithinLimits(absl::string_view bytes, const Descriptor& type, int most_items) {
  CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                         static_cast<int>(bytes.size()));
  input.PushLimit(static_cast<int>(bytes.size()));
  return Scanner(input, most_items).Scan(type, 0);
}

}  // namespace tiletune
