#pragma once

#include "api/stable_bytes.h"
#include "tiletune/v1/record.pb.h"

namespace tiletune {

// Copies the six fields of a key between a Query and an Answer, which both have them.
template <typename From, typename To>
void CopyKey(const From& from, To& to) {
  *to.mutable_problem() = from.problem();
  *to.mutable_constraints() = from.constraints();
  to.set_cache_mode(from.cache_mode());
  to.set_target(from.target());
  to.set_kernel(from.kernel());
  to.set_kernel_version(from.kernel_version());
}

inline v1::Query KeyOf(const v1::Answer& answer) {
  v1::Query key;
  CopyKey(answer, key);
  return key;
}

inline v1::Answer MakeAnswer(const v1::Query& key, v1::Source source, const v1::Tiling& tiling) {
  v1::Answer answer;
  CopyKey(key, answer);
  answer.set_source(source);
  *answer.mutable_tiling() = tiling;
  return answer;
}

// The bytes that identify a canonical query or a tiling. A field added later leaves old keys as
// they were.
inline std::string IdentityOf(const v1::Query& key) { return key.SerializeAsString(); }
inline std::string IdentityOf(const v1::Tiling& tiling) { return StableBytesOf(tiling); }

}  // namespace tiletune
