#pragma once

#include "base/files.h"
#include "db/store.h"

namespace tiletune {

// Copies the database to a temporary file, and hands that over in pieces. However slowly they are
// taken, no write waits for them.
absl::Status SendBackup(db::Store& store, WritePiece send);

}  // namespace tiletune
