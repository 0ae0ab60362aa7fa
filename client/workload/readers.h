// The readers of the workload formats.
#pragma once

#include <string>

#include "client/workload/builder.h"
#include "client/workload/csv.h"

namespace tiletune::workload {

// A table's reader is given a row that may be its format's header. It returns the reader of the
// rows below it, or an empty function if the row is no such header.
absl::StatusOr<CsvSplitter::Visit> NativeReader(const Cells& header, Builder& builder);
absl::StatusOr<CsvSplitter::Visit> ProfileReader(const Cells& header, Builder& builder);

// Recognises a row of PyTorch's TunableOp files, which have no header to go by.
bool IsTunableOpRow(const Cells& row);
absl::Status ReadTunableOpRow(const Cells& row, Builder& builder);

// Adds the problems of the model that a Hugging Face config.json describes.
absl::Status ReadModel(const std::string& json, Builder& builder);

}  // namespace tiletune::workload
