// A linear layer through the C ABI: pack the weights once, then run any number of rows.
//
//   packed_matmul [ANSWER]
//
// ANSWER is what `tiletune lookup --json` prints for the layer. Without it, the defaults run.
#include <stdio.h>
#include <stdlib.h>
#include <tiletune/runtime.h>

enum { kN = 256, kK = 384, kMostRows = 32 };

static float weights[kN][kK], x[kMostRows][kK], y[kMostRows][kN];

static void check(int32_t code) {
  if (code == 0) return;
  fprintf(stderr, "error: %s\n", tiletune_last_error());
  exit(1);
}

static tiletune_kernel* prepare(int rows, const char* answer) {
  char problem[200];
  snprintf(problem, sizeof problem,
           "{\"matmul\": {\"m\": %d, \"n\": %d, \"k\": %d, \"trans_b\": true,"
           " \"b_format\": \"WEIGHT_FORMAT_PACKED\"}}",
           rows, kN, kK);
  tiletune_kernel* kernel;
  check(tiletune_prepare(problem, answer, 0, &kernel));
  return kernel;
}

int main(int argc, char** argv) {
  for (int k = 0; k < kK; ++k) {
    for (int n = 0; n < kN; ++n) weights[n][k] = 0.5F;
    for (int m = 0; m < kMostRows; ++m) x[m][k] = 2;
  }
  tiletune_threads* threads;
  check(tiletune_start_threads(0, &threads));
  void* packed = NULL;
  for (int rows = 1; rows <= kMostRows; rows *= 32) {
    tiletune_kernel* kernel = prepare(rows, argc > 1 ? argv[1] : NULL);
    if (packed == NULL) {
      packed = aligned_alloc(64, tiletune_packed_bytes(kernel));
      check(tiletune_pack(kernel, weights, packed));
    }
    const int64_t bytes = tiletune_workspace_bytes(kernel);
    void* workspace = malloc(bytes);
    const tiletune_operands operands = {.input = x, .weights = packed, .output = y};
    check(tiletune_launch(kernel, &operands, workspace, bytes, threads));
    printf("%d rows: y[%d][0] = %g\n", rows, rows - 1, y[rows - 1][0]);
    free(workspace);
    tiletune_release(kernel);
  }
  free(packed);
  tiletune_release_threads(threads);
  return 0;
}
