// The rows of a profile's allocations. docs/format.md says what each column means.
#pragma once

#include <cstdint>

#include "format/sample_log.h"

namespace laptime::inline format {

// All these numbers are stored. A block that was found is one that a model held without a sample of its allocation.
enum class Allocator : std::uint8_t { kObject, kMalloc, kMapping, kArrow, kPolars, kTensor, kFound };
enum class MemorySpace : std::uint8_t { kHost, kGpu };
inline constexpr std::size_t kMemorySpaces = 2;
// What a model was doing as a tensor came or went. Scratch is freed by the very call that has allocated it.
enum class ModelActivity : std::uint8_t { kNone, kForward, kBackward, kOptimizer, kCache, kScratch };
enum class TensorRole : std::uint8_t { kOther, kParameter, kGradient, kOptimizerState, kActivation, kKvCache };
inline constexpr std::size_t kTensorRoles = 6;

struct BlockEvent {
  enum class Kind : std::uint8_t { kAllocated, kFreed, kMeasured, kLabelled };

  Nanos time = 0;
  std::int64_t block = 0;  // counts up from 1 in a process
  std::int64_t resident = 0;
  // These are of an allocation. The weight is the bytes that the sample stands for.
  std::int64_t bytes = 0;
  std::int64_t weight = 0;
  StackId stack = 0;
  TextId scope = 0;
  Kind kind = Kind::kAllocated;
  Allocator allocator = Allocator::kMalloc;
  MemorySpace space = MemorySpace::kHost;
  ModelActivity activity = ModelActivity::kNone;
  TensorRole role = TensorRole::kOther;
};

namespace tables {
const Schema& block_events();
// What is resident at the row's time, and the most that tensors have taken on the GPUs since the row before.
const Schema& memory_readings();
}  // namespace tables

void add_block_event(RowSink& sink, const BlockEvent& event);

}  // namespace laptime::inline format
