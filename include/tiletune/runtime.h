// Answers and CPU kernels for any language: look a tiling up in a bundle, prepare a kernel, pack
// its weights, and launch it. Link tiletune::runtime, or load libtiletune_runtime.so. It needs no
// daemon and no gRPC. examples/packed_matmul.c shows the whole path, and docs/runtime.md explains
// it.
//
// Problems and answers are JSON, as `tiletune --json` prints them. A function that can fail returns
// 0 or a gRPC status code, and tiletune_last_error says why. A bad argument is an error, never a
// crash, but the sizes of the caller's operands cannot be checked. All functions are thread-safe,
// and work in a forked child. Later releases only add functions.
#ifndef TILETUNE_RUNTIME_H_
#define TILETUNE_RUNTIME_H_

// NOLINTBEGIN(modernize-*, readability-identifier-naming): this header is C.
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// The message of this thread's last failure. It lasts until the thread's next one.
const char* tiletune_last_error(void);

// This host's target and kernel version, as the keys of its records have them.
const char* tiletune_target(void);
const char* tiletune_kernel_version(void);

// The release of the CANN toolkit that a daemon on this host would use, or "" if it has none.
const char* tiletune_cann_version(void);

// The cores of an Ascend chip, and the bytes of each core's buffers.
typedef struct tiletune_chip {
  int64_t cube_cores;
  int64_t vector_cores;
  int64_t l1_bytes;
  int64_t l0c_bytes;
  int64_t ub_bytes;
} tiletune_chip;

// Describes the chip of a target such as "Ascend910B3".
int32_t tiletune_describe_chip(const char* target, tiletune_chip* chip);

// The seconds for which this process's threads have been ready to run but had no core, added up.
// If that grows while something is timed, other work has disturbed the timing.
double tiletune_core_waits(void);

// Records and tables, from which a key gets the very answer that a daemon with them would give. A
// text that one of these functions gives lasts until the thread's next call of one.
typedef struct tiletune_answers tiletune_answers;

// Makes an empty set.
int32_t tiletune_open_answers(tiletune_answers** answers);
void tiletune_release_answers(tiletune_answers* answers);

// Adds a bundle as `tiletune import` does. A file that is cut or of a later format fails, and adds
// nothing. `warning` is empty unless lines were rejected, or the file has none.
int32_t tiletune_add_bundle(tiletune_answers* answers, const char* path, const char** warning);
// The same for a serialised tiletune.v1.ExportResponse.
int32_t tiletune_add_records(tiletune_answers* answers, const void* records, int64_t bytes,
                             const char** warning);
// Keeps the table that came with a daemon's answer, as TilingCache does. It serves the keys that no
// added record or table has. If such an answer has `overridden`, the daemon has a better one.
int32_t tiletune_keep_table(tiletune_answers* answers, const char* answer);

// `request` is a LookupRequest, such as {"query": {"problem": {"matmul": {"m": 8, "n": 9, "k":
// 9}}}}. The default target is this host's CPU.
int32_t tiletune_lookup(tiletune_answers* answers, const char* request, const char** answer);
// If what was added is all for another target, kernel version, cache mode or constraints than a
// query's, `reason` names both sides. Otherwise it is empty.
int32_t tiletune_why_unused(tiletune_answers* answers, const char* query, const char** reason);

// Writes {"records": [ANSWER, ...]} as a bundle, or any text as it is. Like the command line's
// --out, they replace a file atomically, keep its permissions, and refuse to replace a database.
int32_t tiletune_write_bundle(const char* path, const char* records);
int32_t tiletune_write_file(const char* path, const char* text);

// A matmul or softmax, bound to one problem and one tiling.
typedef struct tiletune_kernel tiletune_kernel;

// `problem` is such as {"matmul": {"m": 8, "n": 512, "k": 512}}. `answer` is one of these:
//   - null, for the default tiling;
//   - an answer for this problem, whose tiling must be legal here;
//   - an answer with a table that covers the problem;
//   - an answer for another problem, which is borrowed from if a lookup would do so.
// In a process that cannot use AMX, the default takes the place of an AMX tiling.
// The default and an adapted tiling use at most `cores` cores; 0 stands for all of this host's.
int32_t tiletune_prepare(const char* problem, const char* answer, int32_t cores,
                         tiletune_kernel** kernel);
void tiletune_release(tiletune_kernel* kernel);
// From now on, a softmax line that is all -inf gives NaN, as in PyTorch, and not zeros.
int32_t tiletune_give_nan_if_masked(tiletune_kernel* kernel);

// The kernel's canonical problem, its tiling and that tiling's source, as an answer. The text lasts
// as long as the kernel.
const char* tiletune_answer(const tiletune_kernel* kernel);

// The workspace may have any alignment and contents. Launches that run at once need one each.
int64_t tiletune_workspace_bytes(const tiletune_kernel* kernel);

// Packing for a matmul with "b_format": "WEIGHT_FORMAT_PACKED". The problem's `trans_b` and `ldb`
// describe the plain weights. Packed weights serve every kernel whose B has the same type and
// sizes. They need an alignment of 4 bytes, and are fastest at 64. They are not for files: the
// format may change with the release and the architecture. The size is 0 if the weights are not
// packed.
int64_t tiletune_packed_bytes(const tiletune_kernel* kernel);
int32_t tiletune_pack(const tiletune_kernel* kernel, const void* plain, void* packed);
int32_t tiletune_unpack(const tiletune_kernel* kernel, const void* packed, void* plain);

// Rounds each row of a dense matrix to i8, and gives its scale: the row's largest magnitude over
// 127. That makes the A and token scales of a W8A8 matmul, or its transposed B and channel scales.
// `dtype` is 1 for f32, 2 for f16 and 3 for bf16. A row that is not finite gets a scale of NaN.
int32_t tiletune_quantize_rows(int32_t dtype, const void* values, int64_t rows, int64_t columns,
                               int8_t* quantized, float* scales);

// Buffers laid out as the problem says, each aligned to its element; null if the problem has no
// such operand. The output must not overlap an input.
typedef struct tiletune_operands {
  const void* input;  // A matmul's A, or a softmax's x.
  const void* weights;
  const void* bias;
  void* output;
  const float* channel_scales;
  const float* token_scales;
  float leaky_relu_slope;
} tiletune_operands;

// Calls task(first, last, task_context) for runs that together make up `begin` to `end`, on any
// threads and in any order, and returns 0 once all have returned. No task waits for another. The
// first five parameters are those of PyTorch's torch_parallel_for, which can be given as it is.
typedef void (*tiletune_task)(int64_t first, int64_t last, void* task_context);
typedef int32_t (*tiletune_parallel_for)(int64_t begin, int64_t end, int64_t grain,
                                         tiletune_task task, void* task_context, void* context);

// The threads that kernels run on. Any number of kernels and callers may share them.
typedef struct tiletune_threads tiletune_threads;

// Starts a pool of `count` threads, the caller's among them; 0 stands for all of this host's cores.
// In a forked child, its parent's pool runs kernels on the calling thread alone.
int32_t tiletune_start_threads(int32_t count, tiletune_threads** threads);
// Uses the caller's threads, and starts none. `context` is passed to `parallel_for`.
int32_t tiletune_borrow_threads(tiletune_parallel_for parallel_for, void* context,
                                tiletune_threads** threads);
// Uses the caller's OpenMP threads. `parallel` is its run-time's GOMP_parallel, which those of GCC,
// LLVM and Intel all have.
typedef void (*tiletune_openmp_parallel)(void (*body)(void*), void* data, unsigned threads,
                                         unsigned flags);
int32_t tiletune_borrow_openmp(tiletune_openmp_parallel parallel, tiletune_threads** threads);
void tiletune_release_threads(tiletune_threads* threads);

// Runs a kernel, and allocates nothing. With null `threads` it runs on the calling thread alone.
// The result has the same bits on any threads.
int32_t tiletune_launch(const tiletune_kernel* kernel, const tiletune_operands* operands,
                        void* workspace, int64_t workspace_bytes, tiletune_threads* threads);

// Runs a W8A8 matmul with token scales on a dense input of floats, whose rows it first rounds to i8
// on the same threads. `dtype` is as for tiletune_quantize_rows, and `token_scales` is not read.
// On x86 without VNNI, packed weights run faster if a row is rounded a little more coarsely, which
// is done unless `full_range` is 1.
int32_t tiletune_quantize_and_launch(const tiletune_kernel* kernel, int32_t dtype,
                                     int32_t full_range, const tiletune_operands* operands,
                                     void* workspace, int64_t workspace_bytes,
                                     tiletune_threads* threads);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*, readability-identifier-naming)

#endif
