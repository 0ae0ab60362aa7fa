#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define TT_RETURN_IF_ERROR(expression)                                            \
  do {                                                                            \
    if (absl::Status tt_status = (expression); !tt_status.ok()) return tt_status; \
  } while (false)

// Declares or assigns `target` from a StatusOr, or returns its error.
#define TT_ASSIGN_OR_RETURN(target, expression) \
  TT_ASSIGN_OR_RETURN_VIA(TT_JOIN(tt_result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define TT_ASSIGN_OR_RETURN_VIA(result, target, expression) \
  auto result = (expression);                               \
  if (!result.ok()) return result.status();                 \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define TT_JOIN(a, b) TT_JOIN_EXPANDED(a, b)
#define TT_JOIN_EXPANDED(a, b) a##b
