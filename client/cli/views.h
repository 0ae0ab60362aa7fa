// How the API's messages are laid out as tables for people.
#pragma once

#include <string>
#include <vector>

#include "client/cli/table.h"
#include "tiletune/v1/service.pb.h"

namespace tiletune::cli {

// The note shown for a record whose `search.entry_ignored` is set.
inline constexpr const char* kEntryIgnored =
    "entries changed nothing, so the operator does not read the bank for this problem";

// A table of one answer in full, with a row for each property.
Table AnswerView(const v1::Answer& answer);

// The layout of a listing: its heading, and how an item becomes a row.
template <typename Item>
struct ListView {
  std::vector<std::string> heading;
  std::vector<std::string> (*row)(const Item&);
  const char* when_empty;
};

ListView<v1::Answer> RecordsView();
ListView<v1::Answer> AnswersView();
ListView<v1::Answer> CandidatesView();
ListView<v1::Trial> TrialsView();
ListView<v1::Device> DevicesView();
ListView<v1::Job> JobsView();

}  // namespace tiletune::cli
