#include "collect/steps/step_clock.h"

#include <fmt/format.h>

#include "base/random.h"
#include "collect/steps/step_rows.h"
#include "support.h"

namespace laptime {
namespace {

// Each letter is a call of a millisecond: load, forward with gradients, evaluate, backward, update by the first or
// a second optimizer (u, v), checkpoint, and a first or later token. A dot is a pause of two seconds.
std::vector<TimedStep> steps_of(std::string_view calls) {
  std::vector<TimedStep> steps;
  StepClock clock([&](const TimedStep& step) { steps.push_back(step); });
  if (calls.find('u') != std::string_view::npos) clock.note_optimizer();
  for (Nanos now = 0; const char call : calls) {
    const Nanos from = std::exchange(now, now + (call == '.' ? 2 * kSecond : kMillisecond));
    const bool trains = call == 'f';
    if (call == 'l') clock.load(from, now);
    if (trains || call == 'e') clock.forward({&clock, trains, trains, /*was_trained=*/true, 4}, from, now);
    if (call == 'b') clock.backward(from, now);
    if (call == 'u' || call == 'v') clock.update(now, call == 'u' ? "first" : "second");
    if (call == 'c') clock.checkpoint(from, now);
    if (call == 'T' || call == 't') clock.token(now, call == 'T');
  }
  clock.finish();
  return steps;
}

std::string summary_of(std::string_view calls) {
  std::string text;
  for (const TimedStep& step : steps_of(calls)) text += fmt::format("{}{} ", step.kind, step.wall / kMillisecond);
  return text;
}

TEST(StepClock, CutsCallsIntoSteps) {
  EXPECT_EQ(summary_of("lfbulfbuc"), "train4 train5 ");
  EXPECT_EQ(summary_of("lfblfbulele"), "train7 eval2 eval2 ");
  EXPECT_EQ(summary_of("fbfb"), "train2 train2 ");
  EXPECT_EQ(summary_of("leeTetet"), "eval2 prefill2 decode2 decode2 ");
  EXPECT_EQ(summary_of("llc"), "");
  EXPECT_EQ(summary_of("lfbufbvlfbufbv"), "train7 train7 ");
  EXPECT_EQ(summary_of("fbufbufbvfbv"), "train3 train3 train3 train3 ");
}

TEST(StepClock, APauseIsInAStepOnlyIfItIsTheLoopsOwn) {
  EXPECT_EQ(summary_of("fbu.fbu.fbu"), "train3 train2003 train2003 ");
  EXPECT_EQ(summary_of("fbufbu.fbufbu"), "train3 train3 train3 train3 ");
}

TEST(StepClock, NoTimeCountsTwiceWhateverTheCalls) {
  Random random(11);
  for (int round = 0; round < 3000; ++round) {
    std::string calls;
    while (calls.size() < 20) calls += std::string_view("lffeebbuvcTt").at(random.below(12));
    Nanos wall = 0;
    for (const TimedStep& step : steps_of(calls)) {
      Nanos parts = 0;
      for (const auto& part : step.parts) parts += part.value_or(0);
      ASSERT_LE(parts, step.wall) << calls;
      wall += step.wall;
    }
    ASSERT_LE(wall, 20 * kMillisecond) << calls;
  }
}

TEST(StepRows, AMillionStepsTakeFewRowsAndKeepTheirSums) {
  const std::int64_t steps = kIsSanitized ? 200'000 : 1'000'000;
  StepRows rows;
  for (std::int64_t number = 0; number < steps; ++number) {
    const Nanos start = number * kMillisecond;
    rows.add(
        {.kind = step_kind::kTrain, .start = start, .end = start + kMillisecond, .wall = kMillisecond, .samples = 3});
  }
  rows.end_rows();
  const std::vector<TimedStep> all = rows.take_rows();
  TimedStep sum = all.front();
  for (const TimedStep& row : std::span(all).subspan(1)) sum.add(row);
  EXPECT_LT(all.size(), 9000);
  EXPECT_EQ(std::tuple(sum.count, sum.wall, sum.samples), std::tuple(steps, steps * kMillisecond, 3 * steps));
}

}  // namespace
}  // namespace laptime
