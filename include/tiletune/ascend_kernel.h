/* The C interface between tiletune and a library of Ascend kernels, its own or an operator's.
 * docs/ascend-kernels.md shows how to build and register one. */
#pragma once

/* NOLINTBEGIN(modernize-*): this is a C header. */
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { TILETUNE_ABI_VERSION = 1 };

/* These have the values of the enums in tiletune/v1. */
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

/* What a library implements. Only tilings that it declares are given to it. */
typedef struct {
  int32_t abi_version; /* TILETUNE_ABI_VERSION. */
  /* Sets, in which value v is bit 1 << v. The first two are for a matmul. */
  uint32_t schedules;
  uint32_t matmul_templates;
  uint32_t softmax_templates;
} TiletuneKernelInfo;

/* Device addresses. Neither workspace is cleared, and nor is the output. */
typedef struct {
  uint8_t* input; /* A, or a softmax's x. */
  uint8_t* weights;
  uint8_t* bias;
  uint8_t* output;
  uint8_t* workspace;        /* TiletuneMatmul.workspace_bytes. */
  uint8_t* system_workspace; /* The 16 MiB that the vendor's library asks for. */
} TiletuneBuffers;

/* A matmul and its tiling. Sizes count elements. */
typedef struct {
  int32_t batch, m, n, k;
  int32_t dtype, out_dtype;
  int32_t bias_dtype; /* 0 without a bias. */
  int32_t trans_a, trans_b;
  int32_t nz_weights;
  int32_t activation;
  float leaky_relu_slope;
  int32_t lda, ldb, ldc; /* For NZ weights, ldb is the padded row count. */
  int64_t a_batch_step, b_batch_step, c_batch_step; /* 0 for a shared B. */

  int32_t cube_tiling[50]; /* A TCubeTiling. */
  int32_t matmul_template;
  int32_t block_dim;    /* Cube cores to launch. */
  int32_t vector_cores; /* Those that belong to them. */
  int32_t schedule;
  int32_t block_m, block_n;
  int32_t band_rows; /* Blocks are numbered in bands of this many block rows, M fastest. */
  int32_t slice_k;
  int32_t slices;
  int32_t ring_depth;  /* Above 0 for the fused kernel. */
  int64_t whole_tiles; /* The first blocks of C, each computed over all of K. */
  int64_t split_tiles; /* The rest, each computed in `slices` slices. */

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

/* Each queues all the work of one operator on an aclrtStream, and does not wait for it. Returns 0,
 * or any other value to refuse the problem or the tiling. A library needs only those it declares.
 */
int32_t tiletune_launch_matmul(const TiletuneMatmul* matmul, const TiletuneBuffers* buffers,
                               void* stream);
int32_t tiletune_launch_softmax(const TiletuneSoftmax* softmax, const TiletuneBuffers* buffers,
                                void* stream);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */
