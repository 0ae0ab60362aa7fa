// Stands for a model that nobody edited. For each M on its command line, it asks the loader's
// double for MatMulV3's entry of an f16 product with N 160 and K 192, and prints its baseK, or
// "none".
#include <iostream>
#include <span>

#include "tests/support/fake_cann/bank.h"

// NOLINTNEXTLINE(bugprone-exception-escape): an entry without baseK must fail the test.
int main(int argc, char** argv) {
  const tiletune::fake::Bank bank("MatMulV3");
  for (const char* word : std::span(argv, argc).subspan(1)) {
    const int64_t m = std::strtoll(word, nullptr, 10);
    const tiletune::fake::Fields* entry = bank.Find({.m = (m + 15) / 16 * 16,
                                                     .k = 192,
                                                     .n = 160,
                                                     .dtypes = {1, 1, 1},
                                                     .m_aligned = m % 16 == 0,
                                                     .k_aligned = true,
                                                     .n_aligned = true});
    std::cout << (entry == nullptr ? "none" : std::to_string(entry->at("baseK"))) << ' ';
  }
}
