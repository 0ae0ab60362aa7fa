// Applies an answer of tiletune inside an Ascend operator's host tiling function. It needs only
// C++11, and may be copied into your project. docs/ascend-kernels.md has an example.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string>

// NOLINTBEGIN(modernize-*, readability-container-contains): this header is C++11.
namespace tiletune {
namespace apply {

// The values are those of tiletune.v1.Schedule, whose comments define each mapping.
enum Schedule { kOneBlockPerCore = 1, kRoundRobin = 2, kSplitK = 3, kStreamK = 4 };

// The parts of an answer that a matmul kernel needs.
struct Answer {
  std::string cube_tiling_bytes;
  std::string matmul_template;  // "Norm" or "MDL".
  int schedule = 0;
  int block_dim = 0;  // Cube cores.
  int group_m = 0;    // For round-robin and stream-K.
  int slice_k = 0;    // For split-K and stream-K.
};

// From a tiletune.v1.Answer.
template <typename Message>
Answer FromMessage(const Message& message) {
  Answer answer;
  answer.cube_tiling_bytes = message.ascend().cube_tiling_bytes();
  answer.matmul_template = message.ascend().template_();
  answer.schedule = message.tiling().matmul().schedule();
  answer.block_dim = message.ascend().block_dim();
  answer.group_m = message.tiling().matmul().group_m();
  answer.slice_k = message.tiling().matmul().single_core_k();
  return answer;
}

// What your kernel implements. Under any other schedule it would give wrong output, and another
// template has other rules.
class Kernel {
 public:
  explicit Kernel(const char* matmul_template) : matmul_template_(matmul_template) {}

  Kernel& Implements(Schedule schedule) {
    schedules_ |= 1U << schedule;
    return *this;
  }

  // Null if the kernel can run the answer, and else the reason.
  const char* Refusal(const Answer& answer) const {
    if (answer.matmul_template != matmul_template_) return "the answer is for another template";
    if (answer.schedule < kOneBlockPerCore || answer.schedule > kStreamK ||
        (schedules_ >> answer.schedule) % 2 == 0) {
      return "the answer is for a schedule that the kernel does not declare";
    }
    return nullptr;
  }

 private:
  std::string matmul_template_;
  unsigned schedules_ = 0;
};

// Overwrites the optiling::TCubeTiling that GetTiling has filled for the same problem. Returns
// null, or the reason for a refusal, which leaves the vendor's tiling as it was.
template <typename CubeTiling>
const char* Apply(const Answer& answer, const Kernel& kernel, CubeTiling& tiling) {
  std::array<std::int32_t, 50> field{};
  if (answer.cube_tiling_bytes.size() != sizeof(field)) return "the answer has no TCubeTiling";
  if (const char* refusal = kernel.Refusal(answer)) return refusal;
  std::memcpy(field.data(), answer.cube_tiling_bytes.data(), sizeof(field));
  if (field[1] != tiling.get_M() || field[2] != tiling.get_N() || field[3] != tiling.get_Ka() ||
      field[4] != tiling.get_Kb()) {
    return "the answer is for another shape";
  }
  // Under split-K the reduction adds the bias, and not the cube.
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
