// An f32 matmul whose register tile is set when it is compiled: TILE_ROWS by TILE_VECTORS vectors,
// with its loop over K unrolled UNROLL times.
#include <stdlib.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#define TILE_COLUMNS (TILE_VECTORS * LANES)
#define PRAGMA(text) _Pragma(#text)
#define UNROLLED(times) PRAGMA(GCC unroll times)

typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

// A matrix, with the distances in elements to the next row and to the next column.
typedef struct {
  float* data;
  long down, across;
} Matrix;

static long Least(long a, long b) { return a < b ? a : b; }

static Matrix From(Matrix matrix, long row, long column) {
  matrix.data += row * matrix.down + column * matrix.across;
  return matrix;
}

// Copies one tile's columns of B into dense rows, padded with zeros.
static void Pack(Matrix b, long depth, long columns, float* to) {
  for (long k = 0; k < depth; ++k, to += TILE_COLUMNS) {
    const float* row = b.data + k * b.down;
    if (b.across == 1 && columns == TILE_COLUMNS) {
      for (int v = 0; v < TILE_VECTORS; ++v) ((Vector*)to)[v] = ((const Vector*)row)[v];
    } else {
      for (long j = 0; j < TILE_COLUMNS; ++j) to[j] = j < columns ? row[j * b.across] : 0;
    }
  }
}

static void MultiplyTile(Matrix a, Matrix b, Matrix c, long rows, long columns, long depth,
                         int adds) {
  Vector sums[TILE_ROWS][TILE_VECTORS] = {0};
  // Rows beyond A's last repeat it, so that the loop needs no test.
  const float* row[TILE_ROWS];
  for (int i = 0; i < TILE_ROWS; ++i) row[i] = a.data + Least(i, rows - 1) * a.down;
  UNROLLED(UNROLL)
  for (long k = 0; k < depth; ++k) {
    const Vector* from_b = (const Vector*)(b.data + k * b.down);
    UNROLLED(16)
    for (int i = 0; i < TILE_ROWS; ++i) {
      UNROLLED(4)
      for (int v = 0; v < TILE_VECTORS; ++v) sums[i][v] += row[i][k * a.across] * from_b[v];
    }
  }

  // A copy is indexed below, so that the sums themselves can stay in registers.
  Vector tile[TILE_ROWS][TILE_VECTORS];
  UNROLLED(16)
  for (int i = 0; i < TILE_ROWS; ++i) {
    UNROLLED(4)
    for (int v = 0; v < TILE_VECTORS; ++v) tile[i][v] = sums[i][v];
  }
  for (long i = 0; i < rows; ++i) {
    float* to = c.data + i * c.down;
    if (c.across == 1 && columns == TILE_COLUMNS) {
      for (int v = 0; v < TILE_VECTORS; ++v) {
        if (adds) tile[i][v] += ((Vector*)to)[v];
        ((Vector*)to)[v] = tile[i][v];
      }
    } else {
      for (long j = 0; j < columns; ++j)
        to[j * c.across] = (adds ? to[j * c.across] : 0) + tile[i][j / LANES][j % LANES];
    }
  }
}

static void MultiplyBlock(Matrix a, Matrix b, Matrix c, long m, long n, long k, long block_k,
                          int packs, float* panel) {
  for (long k0 = 0; k0 < k; k0 += block_k) {
    const long depth = Least(block_k, k - k0);
    for (long j = 0; j < n; j += TILE_COLUMNS) {
      const long columns = Least(TILE_COLUMNS, n - j);
      Matrix strip = From(b, k0, j);
      if (packs || b.across != 1 || columns < TILE_COLUMNS) {
        Pack(strip, depth, columns, panel);
        strip = (Matrix){panel, TILE_COLUMNS, 1};
      }
      for (long i = 0; i < m; i += TILE_ROWS) {
        MultiplyTile(From(a, i, k0), strip, From(c, i, j), Least(TILE_ROWS, m - i), columns, depth,
                     k0 > 0);
      }
    }
  }
}

// A block is `block_rows` by `block_columns` tiles. Returns 0, or 1 if memory has run out.
int Multiply(Matrix a, Matrix b, Matrix c, long m, long n, long k, long block_rows,
             long block_columns, long block_k, int packs, int threads) {
  const long block_m = block_rows * TILE_ROWS, block_n = block_columns * TILE_COLUMNS;
  int failed = 0;
#pragma omp parallel num_threads(threads) reduction(| : failed)
  {
    const long bytes = Least(block_k, k) * TILE_COLUMNS * (long)sizeof(float);
    float* panel = aligned_alloc(64, (bytes + 63) / 64 * 64);
    failed = panel == NULL;
#pragma omp for collapse(2) schedule(static)
    for (long j = 0; j < n; j += block_n) {
      for (long i = 0; i < m; i += block_m) {
        if (failed) continue;
        MultiplyBlock(From(a, i, 0), From(b, 0, j), From(c, i, j), Least(block_m, m - i),
                      Least(block_n, n - j), k, block_k, packs, panel);
      }
    }
    free(panel);
  }
  return failed;
}
