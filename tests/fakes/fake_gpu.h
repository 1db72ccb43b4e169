// The counters of a made-up MI300, and what they count for a kernel that adds two arrays of doubles.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace fake_gpu {

struct Counter {
  const char* name;
  double per_element;
  int sq_registers;   // of 8
  int tcc_registers;  // of 4
};

// A counter's id is its place.
inline constexpr auto kCounters = std::to_array<Counter>({{"SQ_WAVES", 1.0 / 64, 1, 0},
                                                          {"SQ_INSTS_VALU_ADD_F64", 1.0 / 64, 1, 0},
                                                          {"SQ_INSTS_VALU_MUL_F64", 0, 1, 0},
                                                          {"SQ_INSTS_VALU_TRANS_F64", 0, 1, 0},
                                                          {"SQ_INSTS_VALU_FMA_F64", 2.0 / 64, 1, 0},
                                                          {"SQ_INSTS_VALU_MFMA_MOPS_F64", 0, 1, 0},
                                                          {"FETCH_SIZE", 16.0 / 1024, 0, 3},
                                                          {"WRITE_SIZE", 8.0 / 1024, 0, 2}});
inline constexpr int kInstances = 4;
inline constexpr std::uint64_t kAgent = 7;

inline bool fit(std::span<const std::uint64_t> counters) {
  int sq = 0;
  int tcc = 0;
  for (const std::uint64_t counter : counters) {
    sq += kCounters.at(counter).sq_registers;
    tcc += kCounters.at(counter).tcc_registers;
  }
  return sq <= 8 && tcc <= 4;
}

}  // namespace fake_gpu
