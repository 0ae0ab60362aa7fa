// Status matchers, and messages written as text.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune::test {

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

#define EXPECT_OK(expression) EXPECT_EQ(::tiletune::test::StatusOf(expression), absl::OkStatus())
#define ASSERT_OK(expression) ASSERT_EQ(::tiletune::test::StatusOf(expression), absl::OkStatus())

// Matches an error that has `code`, and whose message contains `text`.
MATCHER_P2(FailsWith, code, text, "") {
  *result_listener << "whose status is " << StatusOf(arg);
  return StatusOf(arg).code() == code &&
         std::string(StatusOf(arg).message()).find(text) != std::string::npos;
}

MATCHER_P(IsInvalid, text, "") {
  return ExplainMatchResult(FailsWith(absl::StatusCode::kInvalidArgument, text), arg,
                            result_listener);
}

MATCHER_P(SameAs, expected, "is " + expected.ShortDebugString()) {
  return arg.SerializeAsString() == expected.SerializeAsString();
}

// Returns the result's value, or throws the result's error, which ends the test.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  if (!google::protobuf::TextFormat::ParseFromString(text, &message)) {
    throw std::invalid_argument("not a valid message: " + text);
  }
  return message;
}

inline v1::Query QueryFor(const std::string& problem, const std::string& constraints = "") {
  return Parse<v1::Query>("problem {" + problem + "} constraints {" + constraints + "}");
}

}  // namespace tiletune::test
