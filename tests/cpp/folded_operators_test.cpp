// Small operators that are folded as they are recorded, and unfolded as they are read.
#include <array>
#include <map>
#include <random>
#include <set>

#include "analysis/open_recording.h"
#include "collect/torch/operator_folder.h"
#include "format/event_rows.h"
#include "store/profile_reader.h"
#include "support.h"

namespace laptime {
namespace {

using torch::TimedOperator;

// A profile of one thread, whose ticks are nanoseconds.
class FoldedOperators : public testing::Test {
 public:
  FoldedOperators() {
    owner.add_row(tables::start(), now, {"made", 100 * kMillisecond});
    owner.close(now);
    writer.add_row(tables::profiles(), now, {1, "timer", 100});
    writer.add_row(tables::host_threads(), now, {0, 10, 10, ""});
  }

  WriterInfo info(std::string_view role) const {
    WriterInfo made = WriterInfo::of_this_process(role);
    made.monotonic_anchor = now;
    return made;
  }

  // The stored ids are not those that a reader gives.
  TextId text(std::string_view name) {
    const std::size_t known = texts.size();
    const TextId id = texts.add(name);
    if (id == known) writer.add_row(tables::texts(), now, {2 * id, name});
    return 2 * id;
  }

  Nanos pass(Nanos about) { return now += about + static_cast<Nanos>(random() % 200); }

  // A linear layer, whose product takes `product`. Says whether it was folded.
  bool linear(Nanos product, std::string_view layer = "/:Net.a:Linear", std::string_view inner_layer = "") {
    const auto make = [&](std::string_view name, std::int64_t link, std::uint16_t size) {
      return TimedOperator{pass(100), 0, link, text(name), text("float[8,8];float[8,8]"), text(layer), size};
    };
    std::array tree{make("aten::linear", links, 4), make("aten::t", links, 2), make("aten::as_strided", kNull, 1),
                    TimedOperator()};
    tree[2].end = pass(100);
    tree[1].end = pass(100);
    tree[3] = make("aten::mm", links + 1, 1);
    if (!inner_layer.empty()) tree[3].scope = text(inner_layer);
    tree[3].end = pass(product);
    tree[0].end = pass(100);
    links += 2;
    const bool is_folded = folder.fold(tree, tree[0].start, tree[0].end - tree[0].start, writer);
    for (const TimedOperator& one : tree) {
      truth.push_back({one.start, one.end - one.start, one.link, one.name, one.inputs, one.scope});
      if (!is_folded) add_host_span(writer, truth.back());
    }
    if (links % 50 == 0) writer.flush();
    pass(1000);
    return is_folded;
  }

  Nanos true_time(std::string_view name) {
    Nanos sum = 0;
    for (const HostSpan& span : truth) sum += span.name == text(name) ? span.length : 0;
    return sum;
  }

  OpenRecording open() {
    writer.close(now);
    return {scratch.path(), [](std::string_view /*host*/) { return MeasuredRoofs(); }};
  }

  Scratch scratch;
  Nanos now = 1000 * kSecond;
  Writer owner{scratch.path(), info(role::kOwner)};
  Writer writer{scratch.path(), info(role::kSampler)};
  std::atomic<std::int64_t> last_pattern = 0;
  torch::OperatorFolder folder{writer, last_pattern, 0};
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed): repeatable
  TextPool texts;
  std::int64_t links = 0;
  std::vector<HostSpan> truth;
};

TEST_F(FoldedOperators, ComeBackInChunksOfAnySizeWithinTheTolerance) {
  int folded = 0;
  for (int call = 0; call < 1000; ++call)
    folded += linear(call % 97 == 50 ? 40'000 : 3000, call % 2 == 0 ? "/:Net.a:Linear" : "/:Net.b:Linear") ? 1 : 0;
  EXPECT_EQ(folded, 1000 - 16 - 10);
  const OpenRecording opened = open();
  const Stream& stream = *profiled_streams(opened.recording).at(0);
  for (const std::size_t spans : {std::size_t{1}, std::size_t{300}, SIZE_MAX}) {
    SpanChunks chunks(stream, {INT64_MIN, INT64_MAX}, {}, spans);
    std::vector<HostSpan> read;
    int count = 0;
    for (; chunks.next(); ++count) read.insert(read.end(), chunks.log().spans.begin(), chunks.log().spans.end());
    EXPECT_EQ(count > 5, spans != SIZE_MAX);
    ASSERT_EQ(read.size(), truth.size());
    for (std::size_t index = 0; index < read.size(); ++index) {
      const HostSpan& was = truth[index];
      for (const auto member : {&HostSpan::name, &HostSpan::inputs, &HostSpan::scope})
        ASSERT_EQ(chunks.log().texts[read[index].*member], texts[was.*member / 2]);
      ASSERT_EQ(read[index].link, was.link);
      const Nanos tolerance = index % 4 == 0 || was.length > 30'000 ? 0 : kFoldTolerance;
      ASSERT_LE(std::abs(read[index].start - was.start), tolerance);
      ASSERT_LE(std::abs(read[index].end() - was.end()), tolerance);
    }
  }
}

TEST_F(FoldedOperators, HaveExactCountsAndUnbiasedTimesThatAreMarked) {
  for (int call = 0; call < 20'000; ++call)
    linear(random() % 20 == 0 ? 60'000 : 2000 + static_cast<Nanos>(random() % 2000));
  const OpenRecording opened = open();
  const ProfileSummary model = summarize_profile(opened.recording);
  ASSERT_EQ(model.operators.size(), 4);
  for (const auto& [name, figures, by_inputs] : model.operators) {
    const bool is_outermost = name == "aten::linear";
    EXPECT_EQ(figures.calls, 20'000);
    EXPECT_NEAR(static_cast<double>(figures.total) / static_cast<double>(true_time(name)), 1, is_outermost ? 0 : 0.02)
        << name;
    EXPECT_TRUE(figures.is_self_estimated);
    EXPECT_EQ(figures.is_total_estimated, !is_outermost);
  }
  EXPECT_GT(model.estimated_calls, 3 * 18'000);
}

TEST_F(FoldedOperators, FollowAChangeOfPaceAndLeaveLongOnesAndThoseOfTwoLayersAlone) {
  for (int call = 0; call < 200; ++call) linear(3000);
  EXPECT_TRUE(linear(3000));
  EXPECT_FALSE(linear(3000, "/:Net.a:Linear", "/:Net.b:Linear"));
  EXPECT_FALSE(linear(50'000));
  for (int call = 0; call < 600; ++call) linear(50'000);
  EXPECT_TRUE(linear(50'000));
  for (int call = 0; call < 600; ++call) ASSERT_FALSE(linear(kLongestFold));
}

TEST_F(FoldedOperators, AWindowBeforeTheFirstFoldHasNoEstimates) {
  const Nanos start = now;
  for (int call = 0; call < 10; ++call) linear(3000);
  const Nanos tenth = now - start;
  for (int call = 0; call < 100; ++call) linear(3000);
  const OpenRecording opened = open();
  const ProfileSummary early = summarize_profile(opened.recording, {0, tenth});
  EXPECT_EQ(early.operators.at(0).figures.calls, 10);
  EXPECT_EQ(early.estimated_calls, 0);
  EXPECT_FALSE(early.operators.at(0).figures.is_self_estimated);
  EXPECT_EQ(summarize_profile(opened.recording, {tenth, INT64_MAX}).operators.at(0).figures.calls, 100);
}

TEST_F(FoldedOperators, RandomRowsGiveOnlySpansInsideTheirFolds) {
  constexpr auto kValues =
      std::to_array<std::int64_t>({INT64_MIN, INT64_MIN + 1, -1, 0, 0, 1, 2, 3, 64, 999, INT64_MAX});
  const auto any = [&] { return kValues.at(random() % kValues.size()); };
  text("aten::mm");
  for (int row = 0; row < 3000; ++row) {
    writer.add_row(tables::operator_patterns(), now, {any(), any(), any(), any(), any(), any(), any(), any()});
    writer.add_row(tables::folded_operators(), now, {any(), any(), any(), any(), any()});
  }
  const OpenRecording opened = open();
  const ProcessTrace log = read_whole_profile(opened.recording, *profiled_streams(opened.recording).at(0)).log;
  EXPECT_FALSE(log.spans.empty());
  for (const HostSpan& span : log.spans) {
    ASSERT_TRUE(span.start >= now && span.length >= 0 && span.end() <= now + kLongestFold);
    ASSERT_EQ(span.thread, 0);
  }
  EXPECT_GT(summarize_profile(opened.recording).estimated_calls, 0);
}

}  // namespace
}  // namespace laptime
