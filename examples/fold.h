// Which of a run's networks scores an event. See "fold" in the export's inputs.json.
#pragma once
#include <cstdint>
#include <initializer_list>

inline std::uint64_t hepnn_mix(std::uint64_t z)
{
   z += 0x9E3779B97F4A7C15ULL;
   z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
   z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
   return z ^ (z >> 31);
}

// `ids` are the whole-number values of "event_id", in its order, and `folds` is "count".
inline int hepnn_fold(std::initializer_list<std::uint64_t> ids, int folds)
{
   std::uint64_t key = 0;
   for (auto id : ids)
      key = hepnn_mix(key ^ id);
   return key % folds;
}
