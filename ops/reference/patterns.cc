#include "ops/reference/patterns.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace tiletune::check {

std::vector<uint16_t> DealVariants(int64_t count, int64_t variants, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<uint16_t> deck(variants);
  std::iota(deck.begin(), deck.end(), 0);
  std::vector<uint16_t> dealt;
  dealt.reserve(count);
  while (std::ssize(dealt) < count) {
    std::ranges::shuffle(deck, random);
    if (!dealt.empty() && dealt.back() == deck.front()) std::swap(deck.front(), deck.back());
    dealt.insert(dealt.end(), deck.begin(),
                 deck.begin() + std::min(variants, count - std::ssize(dealt)));
  }
  return dealt;
}

}  // namespace tiletune::check
