// The readers of the workload formats.
#pragma once

#include <streambuf>
#include <string>
#include <vector>

#include "workload/builder.h"
#include "workload/csv.h"
#include "workload/grids.h"

namespace tiletune::workload {

// A table's reader is given a row that may be its format's header. It returns the reader of the
// rows below it, or an empty function if the row is no such header.
absl::StatusOr<CsvSplitter::Visit> NativeReader(const Cells& header, Grids& grids,
                                                Builder& builder);
absl::StatusOr<CsvSplitter::Visit> ProfileReader(const Cells& header, Builder& builder);
CsvSplitter::Visit TraceLensReader(const Cells& header, Builder& builder);

// Recognises a row of PyTorch's TunableOp files, which have no header to go by.
bool IsTunableOpRow(const Cells& row);
absl::Status ReadTunableOpRow(const Cells& row, Builder& builder);

// Adds the problems of the model that a Hugging Face config.json describes. `folder` may hold a
// description of its quantised layers, and is empty if there is none to look in.
absl::Status ReadModel(const std::string& json, const std::string& folder, Builder& builder);

// Adds the problems of the model whose safetensors `files` lie in `folder`.
absl::Status ReadCheckpoint(const std::vector<std::string>& files, const std::string& folder,
                            Builder& builder);

// Recognises a PyTorch profiler's trace by the start of its JSON.
bool IsTrace(absl::string_view json);
absl::Status ReadTrace(std::streambuf& file, Builder& builder);

}  // namespace tiletune::workload
