// Limits the instruction sets that Highway compiles. Include this file before any Highway header.
#pragma once

#ifdef __aarch64__
// Register tiles are arrays of vectors, which scalable vector types cannot form.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#else
// Highway's other x86 instruction sets add nothing that the kernels use, and cost build time.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_EMU128 | HWY_SCALAR))
#endif
