/* The C interface between tiletune and a library of Ascend kernels, built-in or your own. The
 * library defines the functions below, and tiletune calls them. docs/ascend-kernels.md shows how to
 * build and register a library.
 *
 * Ownership: tiletune owns the stream, the device buffers and the structs that it passes. A struct
 * is valid only during the call, so give it to a kernel by value. The library owns its
 * TiletuneKernelInfo, which must stay valid while the library is loaded.
 * Threads: a process makes one call at a time, but several worker processes may load the library.
 * Errors: a launch function returns nonzero to refuse. tiletune finds faults on the device and
 * wrong output by itself.
 * Stability: the structs' layouts, the constants and the signatures are fixed for one
 * TILETUNE_ABI_VERSION. A library that declares another version is refused. */
#ifndef TILETUNE_ASCEND_KERNEL_H_
#define TILETUNE_ASCEND_KERNEL_H_

/* NOLINTBEGIN(modernize-*): this is a C header. */
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { TILETUNE_ABI_VERSION = 1 };

/* Data types, activations, schedules, matmul templates and softmax templates, with the values of
 * the matching enums in the tiletune.v1 protos. */
enum { TILETUNE_F32 = 1, TILETUNE_F16, TILETUNE_BF16, TILETUNE_I8, TILETUNE_I32 };
enum { TILETUNE_NO_ACTIVATION = 1, TILETUNE_RELU, TILETUNE_LEAKY_RELU };
enum { TILETUNE_ONE_BLOCK_PER_CORE = 1, TILETUNE_ROUND_ROBIN, TILETUNE_SPLIT_K, TILETUNE_STREAM_K };
enum { TILETUNE_NORM = 1, TILETUNE_MDL };
enum {
  TILETUNE_AR_SMALL_R = 1,
  TILETUNE_AR_FULL_LOAD,
  TILETUNE_AR_RECOMPUTE,
  TILETUNE_ARA_FULL_LOAD,
  TILETUNE_ARA_RECOMPUTE,
  TILETUNE_ARA_ONLINE
};

/* What a library implements. A library is given only tilings whose schedule and template it
 * declares. */
typedef struct {
  int32_t abi_version; /* Must be TILETUNE_ABI_VERSION. */
  /* Bit sets, in which the constant v is the bit 1 << v. Schedules apply only to a matmul. */
  uint32_t schedules;
  uint32_t matmul_templates;
  uint32_t softmax_templates;
} TiletuneKernelInfo;

/* The device addresses of one launch. The output and the two workspaces are not cleared. */
typedef struct {
  uint8_t* input;   /* A matmul's A, or a softmax's x. */
  uint8_t* weights; /* A matmul's B. */
  uint8_t* bias;
  uint8_t* output;
  uint8_t* workspace;        /* Has room for TiletuneMatmul.workspace_bytes. */
  uint8_t* system_workspace; /* The 16 MiB that the vendor's library asks for. */
} TiletuneBuffers;

/* A matmul and its tiling. Sizes count elements. */
typedef struct {
  int32_t batch, m, n, k;
  int32_t dtype, out_dtype;
  int32_t bias_dtype; /* bias_dtype is 0 if the problem has no bias. */
  int32_t trans_a, trans_b;
  int32_t nz_weights;
  int32_t activation;
  float leaky_relu_slope;
  int32_t lda, ldb, ldc; /* For NZ weights, ldb is the padded row count. */
  /* Elements from one batch item to the next. b_batch_step is 0 if all items share one B. */
  int64_t a_batch_step, b_batch_step, c_batch_step;

  int32_t cube_tiling[50]; /* The fields of the vendor's TCubeTiling, in order. */
  int32_t matmul_template;
  int32_t block_dim;    /* Cube cores to launch. */
  int32_t vector_cores; /* The vector cores that belong to the launched cube cores. */
  int32_t schedule;
  int32_t block_m, block_n;
  int32_t band_rows; /* Blocks are numbered in bands of band_rows block rows, M fastest. */
  int32_t slice_k;
  int32_t slices;
  int32_t ring_depth;  /* Slots in a core's ring; above 0 only for the fused kernel. */
  int64_t whole_tiles; /* The number of leading blocks of C, each computed over all of K. */
  int64_t split_tiles; /* The number of remaining blocks, each computed in `slices` slices. */

  /* The workspace has room for the bias in f32, and then a slot of block_m rows of accumulators for
   * each slice of a split tile, or for each place in a core's ring. */
  int64_t workspace_bytes;
  int64_t slots_offset_bytes;
  int32_t slot_stride;
} TiletuneMatmul;

/* A softmax of [a1, r, a0] along r, and its tiling. AscendSoftmaxFields in ascend.proto has the
 * same fields, and documents them. */
typedef struct {
  int32_t dtype, out_dtype;
  int32_t softmax_template;
  int32_t block_dim; /* Vector cores to launch. */
  int32_t a1, r, a0;
  int32_t tile_a, tile_r;
  int32_t a_tiles, r_chunks;
  int32_t buffers;
  int32_t width, lines, tile_elements, scratch_elements;
} TiletuneSoftmax;

const TiletuneKernelInfo* tiletune_kernel_info(void);

/* A launch function queues all the work of one operator on `stream`, an aclrtStream, and does not
 * wait for the work. It returns 0, or any other value to refuse the problem or the tiling. A
 * library needs a launch function only for an operator whose templates it declares. */
int32_t tiletune_launch_matmul(const TiletuneMatmul* matmul, const TiletuneBuffers* buffers,
                               void* stream);
int32_t tiletune_launch_softmax(const TiletuneSoftmax* softmax, const TiletuneBuffers* buffers,
                                void* stream);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif /* TILETUNE_ASCEND_KERNEL_H_ */
