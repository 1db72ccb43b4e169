// Stores a small operator and all those inside it as one row.
//
// A model runs the same few trees of operators again and again. A pattern is one such tree, with the mean place of each
// start and end as a share of the whole. A tree is folded only if its pattern predicts all of those within a tolerance,
// so this is compression with a bounded error: counts, shapes and nesting stay exact, and a call that was slowed, as by
// a page fault or a stack sample, keeps its own times. The means are taken anew over windows that double, from the
// trees that fit, which makes them ratio estimates for just the trees that they stand for.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "collect/events/ticks.h"
#include "format/folded_operators.h"
#include "format/process_trace.h"

namespace laptime::inline collect::torch {

// A tree is a run of these, each before those inside it.
struct TimedOperator {
  Ticks start = 0;
  Ticks end = 0;
  std::int64_t link = kNull;
  TextId name = 0;
  TextId inputs = 0;
  TextId scope = 0;
  std::uint16_t size = 0;  // of its tree; 0 while it runs
  Pass pass = Pass::kUnsaid;
  bool is_aten = false;
  // While it runs.
  const void* key = nullptr;
  TimedOperator* outer = nullptr;
};

// One for each thread.
class OperatorFolder {
 public:
  // The threads of a file share `last_pattern`.
  OperatorFolder(RowSink& definitions, std::atomic<std::int64_t>& last_pattern, std::uint16_t thread)
      : definitions_(&definitions), last_pattern_(&last_pattern), thread_(thread) {}

  // `start` and `length` are the outermost operator's. False if the tree needs a row for each operator.
  bool fold(std::span<const TimedOperator> tree, Nanos start, Nanos length, RowSink& rows);

 private:
  struct Edges {
    float start = 0;
    float end = 0;
  };
  struct Place {
    Edges share;
    Edges sum;  // of this window's ticks since the tree's start
  };
  struct Pattern {
    std::vector<Place> places;
    std::int64_t id = 0;  // until its shares are stored
    std::uint16_t window = 16;
    std::uint16_t seen = 0;
    std::uint16_t fitted = 0;
    bool learns_from_all = true;

    bool fits(std::span<const TimedOperator> tree, Nanos length) const;
    void learn(std::span<const TimedOperator> tree, bool has_fitted);
  };

  void define(Pattern& pattern, std::span<const TimedOperator> tree, std::int64_t link, Nanos time);

  RowSink* definitions_;
  std::atomic<std::int64_t>* last_pattern_;
  std::uint16_t thread_;
  std::unordered_map<std::uint64_t, Pattern> patterns_;  // by fingerprint
};

}  // namespace laptime::inline collect::torch
