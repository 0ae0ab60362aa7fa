// Applies an answer of tiletune inside an Ascend operator's host tiling function. The header needs
// only C++11, links nothing, and may be copied into your project. docs/ascend-kernels.md has an
// example.
//
// Ownership: Answer and Kernel are values that copy what they are given. Apply keeps no reference
// to its arguments.
// Threads: there is no global state. Threads may share a const Answer or Kernel, but each needs its
// own tiling to write to.
// Errors: a refusal is a string literal, never to be freed, and null means success. Apply checks
// the template, schedule, shape, bias and intrinsicsCheck, and that the fields agree with each
// other. It knows neither the data types nor the SoC: ask for the right ones.
// Stability: the names, the signatures and the values of Schedule are stable. The wording of a
// refusal is not.
#ifndef TILETUNE_ASCEND_APPLY_H_
#define TILETUNE_ASCEND_APPLY_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string>

// NOLINTBEGIN(modernize-*, readability-container-contains): this header is C++11.
namespace tiletune {
namespace apply {

// How a kernel maps blocks to cores. The values equal those of tiletune.v1.Schedule, whose comments
// define each mapping.
enum Schedule { kOneBlockPerCore = 1, kRoundRobin = 2, kSplitK = 3, kStreamK = 4 };

// No stride is too long for one copy if no size is above this, even once it is padded to 32.
const int kLongestSafeSize = 65504;

// The parts of an answer that a matmul kernel needs.
struct Answer {
  std::string cube_tiling_bytes;  // The 200 bytes of a TCubeTiling.
  std::string matmul_template;    // The Matmul API's template: "Norm" or "MDL".
  int schedule = 0;               // The tiling's schedule, as a value of Schedule.
  int block_dim = 0;              // The number of cube cores to launch.
  int group_m = 0;                // Block rows in a band, under round-robin and stream-K.
  int slice_k = 0;                // The depth of a slice of K, under split-K and stream-K.
  // Counts only for sizes above kLongestSafeSize, where it holds unless the answer denies it.
  bool needs_intrinsics_check = true;
  // The tiling's single_core_m and single_core_n. Unless they are 0, the bytes must agree.
  int block_m = 0;
  int block_n = 0;
};

// Copies what a matmul kernel needs out of a tiletune.v1.Answer. FromMessage is a template so that
// the header needs no Protobuf.
template <typename Message>
Answer FromMessage(const Message& message) {
  Answer answer;
  answer.cube_tiling_bytes = message.ascend().cube_tiling_bytes();
  answer.matmul_template = message.ascend().template_();
  answer.schedule = message.tiling().matmul().schedule();
  answer.block_dim = message.ascend().block_dim();
  answer.group_m = message.tiling().matmul().group_m();
  answer.slice_k = message.tiling().matmul().single_core_k();
  answer.block_m = message.tiling().matmul().single_core_m();
  answer.block_n = message.tiling().matmul().single_core_n();
  answer.needs_intrinsics_check =
      !message.ascend().has_needs_intrinsics_check() || message.ascend().needs_intrinsics_check();
  return answer;
}

namespace detail {

// A TCubeTiling is 50 int32 fields. Each index is a field's position in the vendor's struct, and
// Apply shows their names.
typedef std::array<std::int32_t, 50> Fields;

// All zeros, if the answer has no TCubeTiling.
inline Fields FieldsOf(const Answer& answer) {
  Fields field = {};
  if (answer.cube_tiling_bytes.size() == sizeof(field))
    std::memcpy(field.data(), answer.cube_tiling_bytes.data(), sizeof(field));
  return field;
}

// Smaller blocks than the tiling's would leave part of the output, or of its sums, unwritten.
inline bool HasTheTilingsBlocks(const Answer& answer, const Fields& field) {
  return (answer.block_m == 0 || answer.block_m == field[5]) &&
         (answer.block_n == 0 || answer.block_n == field[6]) &&
         (answer.slice_k == 0 || answer.slice_k == field[7] || answer.schedule == kStreamK);
}

// The rules of `tiletune check` that need no data type, SoC or problem.
inline bool IsSound(const Answer& answer, const Fields& field) {
  // The upper bound keeps the products below within 64 bits.
  for (const int at : {0, 8, 9, 10, 11, 12, 13, 14, 26, 27}) {
    if (field[at] < 1 || field[at] > 65536) return false;
  }
  for (const int at : {15, 17, 18}) {
    if (field[at] != 0 && field[at] != 1) return false;
  }
  for (const int at : {30, 31, 32}) {
    if (field[at] != 1 && field[at] != 2) return false;
  }
  const std::int64_t base_m = field[8];
  const std::int64_t base_n = field[9];
  const std::int64_t base_k = field[10];
  const std::int64_t step_a = std::int64_t{field[13]} * field[26];
  const std::int64_t step_b = std::int64_t{field[14]} * field[27];
  return std::min({field[5], field[6], field[7]}) >= 1 && HasTheTilingsBlocks(answer, field) &&
         (answer.block_dim == 0 || answer.block_dim == field[0]) && base_m % 16 == 0 &&
         base_n % 16 == 0 && base_k % 8 == 0 && (field[11] == step_a || field[11] == 2 * step_a) &&
         (field[12] == step_b || field[12] == 2 * step_b) &&
         field[19] >= (field[11] * base_m + field[12] * base_n) * base_k &&
         field[20] >= 4 * base_m * base_n;
}

}  // namespace detail

// Declares the template and the schedules that your kernel implements. A tiling for another
// schedule would give wrong output, and a tiling for another template obeys other rules.
class Kernel {
 public:
  explicit Kernel(const char* matmul_template) : matmul_template_(matmul_template) {}

  Kernel& Implements(Schedule schedule) {
    schedules_ |= 1U << schedule;
    return *this;
  }

  // Declares that the kernel's MatmulConfig has intrinsicsCheck on, as long strides need.
  Kernel& EnablesIntrinsicsCheck() {
    has_intrinsics_check_ = true;
    return *this;
  }

  // Returns null if the kernel can run the answer, and otherwise the reason why not.
  const char* Refusal(const Answer& answer) const {
    if (answer.matmul_template != matmul_template_) return "the answer is for another template";
    if (answer.schedule < kOneBlockPerCore || answer.schedule > kStreamK ||
        (schedules_ >> answer.schedule) % 2 == 0) {
      return "the answer is for a schedule that the kernel does not declare";
    }
    const detail::Fields field = detail::FieldsOf(answer);
    if (answer.needs_intrinsics_check && !has_intrinsics_check_ &&
        std::max({field[1], field[2], field[3], field[4]}) > kLongestSafeSize) {
      return "the answer needs intrinsicsCheck, which the kernel does not declare";
    }
    return nullptr;
  }

 private:
  std::string matmul_template_;
  unsigned schedules_ = 0;
  bool has_intrinsics_check_ = false;
};

// Writes an answer into the optiling::TCubeTiling that the vendor's GetTiling has filled for the
// same problem. Returns null on success. A refusal returns its reason, and leaves the vendor's
// tiling as it was.
template <typename CubeTiling>
const char* Apply(const Answer& answer, const Kernel& kernel, CubeTiling& tiling) {
  const detail::Fields field = detail::FieldsOf(answer);
  if (answer.cube_tiling_bytes.size() != sizeof(field)) return "the answer has no TCubeTiling";
  if (const char* refusal = kernel.Refusal(answer)) return refusal;
  if (!detail::IsSound(answer, field)) return "the answer's TCubeTiling is damaged";
  if (field[1] != tiling.get_M() || field[2] != tiling.get_N() || field[3] != tiling.get_Ka() ||
      field[4] != tiling.get_Kb()) {
    return "the answer is for another shape";
  }
  // Under split-K the reduction adds the bias, so the answer's isBias is 0 even with a bias.
  if (answer.schedule != kSplitK && field[15] != tiling.get_isBias()) {
    return "the answer and the tiling differ in their bias";
  }
  tiling.set_usedCoreNum(field[0]);
  tiling.set_singleCoreM(field[5]);
  tiling.set_singleCoreN(field[6]);
  tiling.set_singleCoreK(field[7]);
  tiling.set_baseM(field[8]);
  tiling.set_baseN(field[9]);
  tiling.set_baseK(field[10]);
  tiling.set_depthA1(field[11]);
  tiling.set_depthB1(field[12]);
  tiling.set_stepM(field[13]);
  tiling.set_stepN(field[14]);
  tiling.set_isBias(field[15]);
  tiling.set_iterateOrder(field[17]);
  tiling.set_shareMode(field[18]);
  tiling.set_shareL1Size(field[19]);
  tiling.set_shareL0CSize(field[20]);
  tiling.set_stepKa(field[26]);
  tiling.set_stepKb(field[27]);
  tiling.set_dbL0A(field[30]);
  tiling.set_dbL0B(field[31]);
  tiling.set_dbL0C(field[32]);
  return nullptr;
}

}  // namespace apply
}  // namespace tiletune
// NOLINTEND(modernize-*, readability-container-contains)

#endif  // TILETUNE_ASCEND_APPLY_H_
