// Reads the Ascend profiler's kernel_details.csv and op_summary_*.csv.
#include <algorithm>
#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/arithmetic.h"
#include "base/parse.h"
#include "base/status_macros.h"
#include "ops/problem.h"
#include "tiletune/words.h"
#include "workload/numbers.h"
#include "workload/readers.h"
#include "workload/routing.h"

namespace tiletune::workload {
namespace {

using Shape = std::vector<int32_t>;

// The cells of one profile row that describe a kernel's problem and duration.
struct Kernel {
  std::string type;
  double duration = 0;
  std::vector<Shape> inputs, outputs;
  Cells input_types, input_formats, output_types;
  bool is_scaled = false;  // Whether its inputs are laid out as those of QuantBatchMatmulV3.
};

// MoeDistributeDispatch writes the tokens that a rank's experts get into a buffer that is sized for
// the worst case, in which every rank sends all that it can to this one.
struct Dispatch {
  int32_t buffer_rows = 0;
  int64_t routed_rows = 0;  // What each rank sends, and so what a rank gets on average.
};

Cells SplitTensors(absl::string_view cell) {
  std::string text(cell);
  std::erase(text, '"');
  return absl::StrSplit(text, ';');
}

absl::StatusOr<std::vector<Shape>> Shapes(absl::string_view cell) {
  std::vector<Shape> shapes;
  for (const std::string& tensor : SplitTensors(cell)) {
    Shape& shape = shapes.emplace_back();
    for (const absl::string_view size : absl::StrSplit(tensor, ',', absl::SkipEmpty())) {
      TT_ASSIGN_OR_RETURN(shape.emplace_back(), ParseInt32(size));
    }
  }
  return shapes;
}

absl::StatusOr<v1::Dtype> TypeAt(const Cells& types, size_t index) {
  const std::string name = index < types.size() ? types[index] : "";
  const absl::StatusOr<v1::Dtype> dtype = ParseWord<v1::Dtype>(name);
  return dtype.ok() ? dtype
                    : absl::InvalidArgumentError("its type \"" + name + "\" is not supported");
}

// The product of all but the last `skipped` sizes, as a double because an integer could overflow.
double BatchOf(const Shape& shape, size_t skipped) {
  double batch = 1;
  for (size_t i = 0; i + skipped < shape.size(); ++i) batch *= shape[i];
  return batch;
}

// The profile shows operands as they are stored, and not whether they are transposed.
std::vector<v1::Matmul> FittingLayouts(v1::Matmul matmul, const Shape& a, const Shape& b) {
  constexpr int64_t kFractal = 16;  // Rows in one tile of the NZ format.
  const bool nz = matmul.b_format() == v1::WEIGHT_FORMAT_NZ;
  std::vector<v1::Matmul> layouts;
  for (const auto& [trans_a, trans_b] :
       {std::pair(false, true), {false, false}, {true, false}, {true, true}}) {
    matmul.set_trans_a(trans_a);
    matmul.set_trans_b(trans_b);
    matmul.set_k(a.end()[trans_a ? -2 : -1]);
    const int64_t rows = trans_b ? matmul.n() : matmul.k();
    const int64_t columns = trans_b ? matmul.k() : matmul.n();
    const bool b_fits = nz ? b.end()[-3] == CeilDiv(rows, kFractal) &&
                                 b.end()[-4] == CeilDiv(columns, std::max(b.back(), 1))
                           : b.end()[-2] == rows && b.back() == columns;
    // Frameworks hardly ever transpose both A and B, so that layout is a last resort.
    if (a.end()[trans_a ? -1 : -2] == matmul.m() && b_fits &&
        (!(trans_a && trans_b) || layouts.empty())) {
      layouts.push_back(matmul);
    }
  }
  return layouts;
}

absl::Status ReadBias(const Kernel& kernel, size_t input, v1::Matmul& matmul) {
  if (input >= kernel.inputs.size() || kernel.inputs[input].empty()) return absl::OkStatus();
  TT_ASSIGN_OR_RETURN(const v1::Dtype dtype, TypeAt(kernel.input_types, input));
  matmul.set_bias(true);
  matmul.set_bias_dtype(dtype);
  return absl::OkStatus();
}

// Reads the inputs of QuantBatchMatmulV3 that follow A and B: the channel scales, an offset, a bias
// and the token scales. A profile may drop those that are absent, so the last two are told apart by
// type and length. Where M equals N, a lone f32 vector is taken for token scales, as models have
// it.
absl::Status ReadScalesAndBias(const Kernel& kernel, v1::Matmul& matmul) {
  constexpr size_t kChannelScales = 2;
  constexpr size_t kOffset = 3;
  constexpr size_t kAllInputs = 6;
  if (kernel.inputs.size() <= kChannelScales ||
      BatchOf(kernel.inputs[kChannelScales], 0) != matmul.n())
    return absl::InvalidArgumentError("it does not have one scale for each column");
  if (matmul.out_dtype() == v1::DTYPE_I32)
    return absl::InvalidArgumentError("its output is not scaled");
  std::vector<size_t> rest;
  for (size_t i = kOffset; i < kernel.inputs.size(); ++i) {
    if (!kernel.inputs[i].empty()) rest.push_back(i);
  }
  const bool has_token_scales =
      !rest.empty() && BatchOf(kernel.inputs[rest.back()], 0) == matmul.m() &&
      TypeAt(kernel.input_types, rest.back()).value_or(v1::DTYPE_I32) == v1::DTYPE_F32 &&
      (kernel.inputs.size() < kAllInputs || rest.back() == kAllInputs - 1);
  matmul.set_scales(has_token_scales ? v1::SCALES_CHANNEL_TOKEN : v1::SCALES_CHANNEL);
  if (has_token_scales) rest.pop_back();
  if (rest.empty()) return absl::OkStatus();
  if (rest.size() > 1 || (kernel.inputs.size() == kAllInputs && rest.front() == kOffset) ||
      BatchOf(kernel.inputs[rest.front()], 0) != matmul.n()) {
    return absl::InvalidArgumentError("it has an offset, or another input that is not modelled");
  }
  return ReadBias(kernel, rest.front(), matmul);
}

absl::StatusOr<std::vector<v1::Problem>> Matmuls(const Kernel& kernel) {
  const bool nz = kernel.input_formats.size() > 1 && absl::EndsWith(kernel.input_formats[1], "NZ");
  const size_t b_rank = nz ? 4 : 2;
  const Shape& c = kernel.outputs[0];
  if (kernel.inputs.size() < 2 || kernel.inputs[0].size() < 2 || kernel.inputs[1].size() < b_rank ||
      c.size() < 2 || absl::EndsWith(kernel.input_formats[0], "NZ")) {
    return absl::InvalidArgumentError("its operands are not matrices in a supported format");
  }
  const double batch = BatchOf(c, 2);
  const double b_batch = BatchOf(kernel.inputs[1], b_rank);
  if (batch < 1 || batch > INT32_MAX || BatchOf(kernel.inputs[0], 2) != batch ||
      (b_batch != batch && b_batch != 1)) {
    return absl::InvalidArgumentError("it broadcasts its batch");
  }
  v1::Matmul matmul;
  matmul.set_m(c.end()[-2]);
  matmul.set_n(c.back());
  matmul.set_batch(static_cast<int32_t>(batch));
  matmul.set_shared_b(b_batch != batch);
  if (nz) matmul.set_b_format(v1::WEIGHT_FORMAT_NZ);
  TT_ASSIGN_OR_RETURN(const v1::Dtype dtype, TypeAt(kernel.input_types, 0));
  TT_ASSIGN_OR_RETURN(const v1::Dtype b_dtype, TypeAt(kernel.input_types, 1));
  TT_ASSIGN_OR_RETURN(const v1::Dtype out_dtype, TypeAt(kernel.output_types, 0));
  if (dtype != b_dtype) return absl::InvalidArgumentError("its inputs differ in type");
  matmul.set_dtype(dtype);
  matmul.set_out_dtype(out_dtype);
  TT_RETURN_IF_ERROR(kernel.is_scaled ? ReadScalesAndBias(kernel, matmul)
                                      : ReadBias(kernel, 2, matmul));
  std::vector<v1::Problem> problems;
  for (const v1::Matmul& layout : FittingLayouts(matmul, kernel.inputs[0], kernel.inputs[1])) {
    *problems.emplace_back().mutable_matmul() = layout;
  }
  if (problems.empty()) return absl::InvalidArgumentError("its shapes do not multiply");
  return problems;
}

// TransposeBatchMatMul writes C as [M, batch, N], and may take A as [M, batch, K].
absl::Status PutBatchFirst(Kernel& kernel, Builder& builder) {
  if (kernel.inputs.size() < 2 || kernel.inputs[0].size() != 3 || kernel.inputs[1].empty() ||
      kernel.outputs[0].size() != 3) {
    return absl::InvalidArgumentError("its operands are not batches of matrices");
  }
  std::swap(kernel.outputs[0][0], kernel.outputs[0][1]);
  if (kernel.inputs[0][0] != kernel.outputs[0][0])
    std::swap(kernel.inputs[0][0], kernel.inputs[0][1]);
  builder.NoteRow("assumed: " + kernel.type +
                  " is a batched matmul, without its transposition of C");
  return absl::OkStatus();
}

// Replaces a GroupedMatmul by the matmul of one expert that has the average share of the tokens.
absl::Status TakeOneExpert(Kernel& kernel, const Dispatch& dispatch, Builder& builder) {
  constexpr size_t kBias = 2;
  constexpr size_t kChannelScales = 3;
  constexpr size_t kTokenScales = 8;
  std::vector<Shape>& inputs = kernel.inputs;
  inputs.resize(kTokenScales + 1);
  kernel.input_types.resize(kTokenScales + 1);
  if (inputs[0].size() != 2 || inputs[1].size() < 3 || inputs[1][0] < 1 ||
      kernel.outputs[0].size() != 2) {
    return absl::InvalidArgumentError("its experts are not stacked in one tensor");
  }
  const bool is_dispatched = dispatch.routed_rows > 0 && dispatch.buffer_rows == inputs[0][0];
  const int64_t tokens =
      is_dispatched ? std::min<int64_t>(dispatch.routed_rows, inputs[0][0]) : inputs[0][0];
  const auto rows = static_cast<int32_t>(CeilDiv(tokens, inputs[1][0]));
  inputs[0][0] = kernel.outputs[0][0] = rows;
  for (const size_t stacked : {size_t{1}, kBias, kChannelScales}) {
    if (!inputs[stacked].empty()) inputs[stacked].erase(inputs[stacked].begin());
  }
  if (!inputs[kChannelScales].empty()) {
    const Cells& types = kernel.input_types;
    kernel.is_scaled = true;
    inputs = {inputs[0], inputs[1],     inputs[kChannelScales],
              {},        inputs[kBias], inputs[kTokenScales].empty() ? Shape() : Shape{rows}};
    kernel.input_types = {types[0], types[1],     types[kChannelScales],
                          "",       types[kBias], types[kTokenScales]};
  }
  builder.NoteRow(absl::StrCat("assumed: each expert of ", kernel.type,
                               " has the average share of the tokens",
                               is_dispatched ? " that the dispatch before it routes" : ""));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<v1::Problem>> AnyMatmuls(Kernel kernel, const Dispatch& dispatch,
                                                    Builder& builder) {
  kernel.is_scaled = absl::StartsWithIgnoreCase(kernel.type, "quant");
  if (absl::StartsWithIgnoreCase(kernel.type, "transpose"))
    TT_RETURN_IF_ERROR(PutBatchFirst(kernel, builder));
  if (absl::StartsWithIgnoreCase(kernel.type, "grouped"))
    TT_RETURN_IF_ERROR(TakeOneExpert(kernel, dispatch, builder));
  return Matmuls(kernel);
}

absl::StatusOr<std::vector<v1::Problem>> Softmaxes(const Kernel& kernel) {
  TT_ASSIGN_OR_RETURN(const v1::Dtype dtype, TypeAt(kernel.input_types, 0));
  TT_ASSIGN_OR_RETURN(const v1::Dtype out_dtype, TypeAt(kernel.output_types, 0));
  v1::Problem problem;
  problem.mutable_softmax()->mutable_shape()->Add(kernel.inputs[0].begin(), kernel.inputs[0].end());
  problem.mutable_softmax()->set_dtype(dtype);
  problem.mutable_softmax()->set_out_dtype(out_dtype);
  return std::vector{problem};
}

// Of the layouts that fit a W8A8 kernel with NZ weights, keeps only the untransposed one, which is
// how vllm-ascend and sglang store those weights. Returns whether any layout was dropped.
bool KeepUsualW8A8Layout(std::vector<v1::Problem>& layouts) {
  const auto is_usual = [](const v1::Problem& problem) {
    const v1::Matmul& p = problem.matmul();
    return p.has_scales() && p.b_format() == v1::WEIGHT_FORMAT_NZ && !p.trans_a() && !p.trans_b();
  };
  return std::ranges::any_of(layouts, is_usual) &&
         std::erase_if(layouts, std::not_fn(is_usual)) > 0;
}

absl::Status AddKernel(const Kernel& kernel, bool is_matmul, const Dispatch& dispatch,
                       Builder& builder) {
  auto problems = is_matmul ? AnyMatmuls(kernel, dispatch, builder) : Softmaxes(kernel);
  const absl::Status usable =
      problems.ok() ? CanonicalProblem(problems->front()).status() : problems.status();
  if (!usable.ok()) {
    builder.SkipTimed(absl::StrCat(kernel.type, ", since ", usable.message()), kernel.duration);
    return absl::OkStatus();
  }
  if (!is_matmul) builder.NoteRow("assumed: " + kernel.type + " is a softmax over the last axis");
  if (KeepUsualW8A8Layout(*problems)) {
    builder.NoteRow("assumed: square W8A8 weights in NZ are not transposed, as servers store them");
  }
  if (problems->size() > 1) {
    const v1::Matmul& matmul = problems->front().matmul();
    builder.NoteRow(absl::StrCat("ambiguous: the transposition of ", matmul.m(), "x", matmul.n(),
                                 "x", matmul.k(), "; each layout that fits is listed"));
  }
  for (const v1::Problem& problem : *problems) {
    const double share = 1 / static_cast<double>(problems->size());
    WorkItem item = {.weight = kernel.duration / static_cast<double>(problems->size()),
                     .name = kernel.type,
                     .calls = share};
    if (IsFusedOperator(kernel.type)) {
      item.fused_weight = item.weight;
      item.fused_calls = item.calls;
    }
    *item.query.mutable_problem() = problem;
    TT_RETURN_IF_ERROR(builder.Add(std::move(item)));
  }
  return absl::OkStatus();
}

// The dispatch's first inputs are the tokens and, for each, the experts that it goes to.
Dispatch DispatchOf(absl::string_view input_shapes, absl::string_view output_shapes) {
  const absl::StatusOr<std::vector<Shape>> inputs = Shapes(input_shapes);
  const absl::StatusOr<std::vector<Shape>> outputs = Shapes(output_shapes);
  if (!inputs.ok() || !outputs.ok() || inputs->size() < 2 || (*inputs)[1].size() != 2 ||
      outputs->front().size() != 2)
    return {};
  return {.buffer_rows = outputs->front()[0],
          .routed_rows = int64_t{(*inputs)[1][0]} * (*inputs)[1][1]};
}

enum Column { kType, kDuration, kInputs, kInputTypes, kInputFormats, kOutputs, kOutputTypes };

absl::Status ReadRow(const Cells& cells, const std::vector<size_t>& columns, Dispatch& dispatch,
                     Builder& builder) {
  if (cells.size() <= std::ranges::max(columns)) {
    return absl::InvalidArgumentError("the row has fewer cells than the header");
  }
  const auto cell = [&](Column column) -> const std::string& { return cells[columns[column]]; };
  // Under graph replay, a type may have the name of its compiled variant after it.
  const std::string& full_type = cell(kType);
  const bool has_variant = absl::StrContains(full_type, "_ND");
  Kernel kernel = {.type =
                       full_type.substr(0, has_variant ? full_type.find('_') : full_type.size())};
  // The profiler writes three decimals, so a comma in a duration cannot mark thousands.
  const absl::StatusOr<double> duration =
      ParseAmount(absl::StrReplaceAll(cell(kDuration), {{",", "."}}));
  builder.AddProfiled(duration.value_or(0));
  // Kernels are recognised by type and never by name, because a MemSet is named after the matmul
  // that it serves.
  const std::string type = absl::AsciiStrToLower(kernel.type);
  const auto is = [&](std::initializer_list<absl::string_view> families) {
    return std::ranges::any_of(families, [&](absl::string_view family) {
      return absl::StartsWith(type, family) &&
             (type.size() == family.size() ||
              (type.size() == family.size() + 2 && type[family.size()] == 'v'));
    });
  };
  if (is({"moedistributedispatch"})) dispatch = DispatchOf(cell(kInputs), cell(kOutputs));
  // This other way of routing, as in prefill, has no spare rows.
  if (absl::StartsWith(type, "moeinitrouting")) dispatch = {};
  const bool is_matmul = is({"matmul", "batchmatmul", "quantbatchmatmul", "matmulcommon",
                             "batchmatmulnd", "transposebatchmatmul", "groupedmatmul"});
  if (!is_matmul && !is({"softmax", "logsoftmax", "scaledmaskedsoftmax"})) {
    const bool related = absl::StrContains(type, "matmul") || absl::StrContains(type, "softmax") ||
                         absl::StrContains(type, "attention");
    if (related) {
      builder.SkipTimed(kernel.type + ", which is not modelled", duration.value_or(0));
    } else {
      builder.NoteRow("skipped: operators other than matmul and softmax");
    }
    return absl::OkStatus();
  }
  if (cell(kInputs).empty() || cell(kInputs) == "N/A") {
    builder.SkipTimed(
        kernel.type +
            " with no shapes recorded; profile again without graph mode, at level 1 or above",
        duration.value_or(0));
    return absl::OkStatus();
  }
  TT_ASSIGN_OR_RETURN(kernel.duration, WithContext("the duration", duration));
  TT_ASSIGN_OR_RETURN(kernel.inputs, WithContext("Input Shapes", Shapes(cell(kInputs))));
  TT_ASSIGN_OR_RETURN(kernel.outputs, WithContext("Output Shapes", Shapes(cell(kOutputs))));
  kernel.input_types = SplitTensors(cell(kInputTypes));
  kernel.input_formats = SplitTensors(cell(kInputFormats));
  kernel.output_types = SplitTensors(cell(kOutputTypes));
  return AddKernel(kernel, is_matmul, dispatch, builder);
}

}  // namespace

absl::StatusOr<CsvSplitter::Visit> ProfileReader(const Cells& header, Builder& builder) {
  const auto find = [&](absl::string_view name) {
    return static_cast<size_t>(std::ranges::find(header, ColumnKey(name), ColumnKey) -
                               header.begin());
  };
  std::vector<size_t> columns = {std::min(find("Type"), find("OP Type")),
                                 std::min(find("Duration(us)"), find("Task Duration(us)"))};
  if (std::ranges::max(columns) == header.size()) return CsvSplitter::Visit();
  for (const char* name : {"Input Shapes", "Input Data Types", "Input Formats", "Output Shapes",
                           "Output Data Types"}) {
    if (columns.emplace_back(find(name)) == header.size()) {
      return absl::InvalidArgumentError(absl::StrCat("the profile has no column \"", name,
                                                     "\"; record it at profiler level 1 or above"));
    }
  }
  return [columns, dispatch = Dispatch(), &builder](const Cells& cells) mutable {
    return ReadRow(cells, columns, dispatch, builder);
  };
}

}  // namespace tiletune::workload
