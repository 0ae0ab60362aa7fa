// The tiling of a user's kernel, whatever its operator: a value for each of the kernel's knobs.
#pragma once

#include <string>

#include "api/field_text.h"
#include "google/protobuf/struct.pb.h"
#include "ops/violations.h"

namespace tiletune {

std::string TextOfKnob(const google::protobuf::Value& value);

FieldTexts TextsOfKnobs(const google::protobuf::Struct& knobs);

// Checks what holds for the knobs of any kernel: their number, their names and their types.
bool CheckKnobForms(const google::protobuf::Struct& knobs, Violations& violations);

// Whether a text can name a knob or a size: up to 64 letters, digits and underscores.
bool IsIdentifier(absl::string_view name);

}  // namespace tiletune
