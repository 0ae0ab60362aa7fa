// cache_probe ADDRESS LIBRARY: puts each query on standard input to a TilingCache, and prints its
// answer. It first opens the run-time library, as a program with plug-ins might.
#include <dlfcn.h>

#include <iostream>
#include <map>
#include <string>

#include "api/json.h"
#include "tiletune/cache.h"

int main(int argc, char** argv) {
  using tiletune::TilingCache;
  if (argc != 3 || dlopen(argv[2], RTLD_NOW | RTLD_LOCAL) == nullptr) return 2;
  std::map<std::string, TilingCache> caches;
  for (std::string line; std::getline(std::cin, line);) {
    tiletune::v1::Query query;
    if (!tiletune::ParseJson(line, query).ok()) return 2;
    const tiletune::v1::Problem problem = query.problem();
    query.clear_problem();
    const tiletune::CacheOptions options = {.context = query, .timeout_seconds = 60};
    TilingCache& cache =
        caches.try_emplace(query.SerializeAsString(), argv[1], options).first->second;
    const absl::StatusOr<TilingCache::Handle> answer = cache.Get(problem);
    std::cout << (answer.ok() ? tiletune::ToJson(**answer) : answer.status().ToString()) << '\n';
  }
}
