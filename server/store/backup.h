#pragma once

#include "base/files.h"
#include "base/still_wanted.h"
#include "db/store.h"

namespace tiletune {

// Copies the database to a temporary file, and passes the copy to `send` in pieces. No database
// write waits for `send`, however slow the receiver is.
absl::Status SendBackup(db::Store& store, WritePiece send, const StillWanted& still_wanted);

}  // namespace tiletune
