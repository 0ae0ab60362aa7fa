// Reads PyTorch's TunableOp files. Only the shapes are taken, because the times in such a file were
// measured on another device.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "tiletune/words.h"
#include "workload/readers.h"

namespace tiletune::workload {
namespace {

// Parses <xy>_<m>_<n>_<k>[_B_<batch>][_ld_<lda>_<ldb>_<ldc>]. TunableOp is column-major, so
// TunableOp's A is our B, and TunableOp's m is our N.
absl::StatusOr<v1::Matmul> ParseParameters(const std::string& text) {
  const Cells words = absl::StrSplit(absl::AsciiStrToLower(text), '_');
  const auto number = [&](size_t index) {
    return index < words.size() ? ParseInt32(words[index]).value_or(-1) : -1;
  };
  const auto after = [&](const char* word) {
    return static_cast<size_t>(std::ranges::find(words, word) - words.begin()) + 1;
  };
  if (words[0].size() != 2 || words[0].find_first_not_of("tn") != std::string::npos ||
      std::min({number(1), number(2), number(3)}) < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("\"", text, "\" is not of TunableOp's form, such as tn_4096_8_1024"));
  }
  v1::Matmul matmul;
  matmul.set_trans_b(words[0][0] == 't');
  matmul.set_trans_a(words[0][1] == 't');
  matmul.set_n(number(1));
  matmul.set_m(number(2));
  matmul.set_k(number(3));
  if (after("b") <= words.size()) matmul.set_batch(number(after("b")));
  // The leading dimension of a matrix with one row is arbitrary, and does not count as a stride.
  const auto strided = [](int32_t stride, int32_t rows, int32_t columns, bool transposed) {
    return (transposed ? columns : rows) > 1 && stride > (transposed ? rows : columns);
  };
  const size_t ld = after("ld");
  if (strided(number(ld), matmul.k(), matmul.n(), matmul.trans_b())) matmul.set_ldb(number(ld));
  if (strided(number(ld + 1), matmul.m(), matmul.k(), matmul.trans_a()))
    matmul.set_lda(number(ld + 1));
  if (strided(number(ld + 2), matmul.m(), matmul.n(), false)) matmul.set_ldc(number(ld + 2));
  return matmul;
}

}  // namespace

bool IsTunableOpRow(const Cells& row) {
  return row.size() > 1 && (absl::EqualsIgnoreCase(row[0], "Validator") ||
                            absl::StrContains(absl::AsciiStrToLower(row[0]), "tunableop_"));
}

absl::Status ReadTunableOpRow(const Cells& row, Builder& builder) {
  if (!IsTunableOpRow(row)) return absl::InvalidArgumentError("this is not a row of TunableOp");
  if (absl::EqualsIgnoreCase(row[0], "Validator")) return absl::OkStatus();
  const Cells op = absl::StrSplit(absl::AsciiStrToLower(row[0]), '_');
  const bool has_bias = op[0] == "gemmandbiastunableop";
  const absl::StatusOr<v1::Dtype> dtype = ParseWord<v1::Dtype>(op[1] == "tf32" ? "f32" : op[1]);
  if (!dtype.ok() ||
      !(has_bias || op[0] == "gemmtunableop" || op[0] == "gemmstridedbatchedtunableop")) {
    builder.SkipRow(row[0] + ", whose kind or type is not supported");
    return absl::OkStatus();
  }
  if (op[1] == "tf32") builder.NoteRow("assumed: tf32 is f32");
  WorkItem item;
  v1::Matmul& matmul = *item.query.mutable_problem()->mutable_matmul();
  TT_ASSIGN_OR_RETURN(matmul, ParseParameters(row[1]));
  if (std::min({matmul.m(), matmul.n(), matmul.k()}) == 0 ||
      (matmul.has_batch() && matmul.batch() == 0)) {
    builder.NoteRow("skipped: an empty product");
    return absl::OkStatus();
  }
  matmul.set_dtype(*dtype);
  matmul.set_bias(has_bias);
  item.calls = 1;
  item.weight = WorkOf(item.query.problem());
  return builder.Add(std::move(item));
}

}  // namespace tiletune::workload
