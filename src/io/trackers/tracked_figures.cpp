#include "io/trackers/tracked_figures.h"

#include <cmath>

#include "analysis/metrics/user_metrics.h"
#include "analysis/steps/all_steps.h"
#include "base/protobuf.h"
#include "format/gpu_columns.h"

namespace laptime::inline io::inline trackers {
namespace {

constexpr Nanos kMostPoints = 1000;

class Points {
 public:
  Points(const OpenRecording& opened, std::string prefix)
      : origin_(opened.summary.header.started_wall), prefix_(std::move(prefix)) {}

  void add(std::string_view key, Nanos time, OptionalDouble value, std::optional<std::int64_t> step = {}) {
    if (value && std::isfinite(*value))
      all.push_back(
          {prefix_ + std::string(key), origin_ + time, step.value_or((time + kSecond - 1) / kSecond), *value});
  }
  void add_throughput(Nanos time, const std::optional<Throughput>& throughput) {
    if (!throughput) return;
    add("steps_per_s", time, throughput->steps_per_s);
    add("samples_per_s", time, throughput->samples_per_s);
    add("tokens_per_s", time, throughput->tokens_per_s);
    add("mfu", time, throughput->mfu);
  }

  std::vector<TrackedPoint> all;

 private:
  Nanos origin_;
  std::string prefix_;
};

// For each part, the sum of the hosts' highest levels or mean rates, and how many hosts have one.
std::vector<std::pair<double, int>> sums_over_hosts(const Recording& recording, std::string_view column, bool is_level,
                                                    std::span<const Window> parts) {
  std::vector<std::pair<double, int>> sums(parts.size());
  for (const auto& stream : recording.streams()) {
    if (!stream->has_column(tables::kSamples, column)) continue;
    Series series(*stream, std::string(column));
    const Nanos offset = recording.since_start(*stream, 0);
    for (std::size_t index = 0; const auto& [from, to] : parts) {
      const OptionalDouble value =
          is_level ? series.highest(from - offset, to - offset) : series.growth(from - offset, to - offset);
      auto& [sum, hosts] = sums[index++];
      sum += value.value_or(0) / (is_level ? 1 : to_seconds(to - from));
      hosts += value ? 1 : 0;
    }
  }
  return sums;
}

// Summed over a job's hosts, but for the GPUs' busy share, which is their mean.
void add_resources(const Recording& recording, std::span<const Window> parts, Points& points) {
  for (const auto& [key, column] : {std::pair<std::string_view, std::string_view>{"cpu_cores", "cpu_cores"},
                                    {"memory_bytes", "peak_memory_bytes"},
                                    {"read_bytes_per_s", "read_bytes_per_s"},
                                    {"write_bytes_per_s", "write_bytes_per_s"},
                                    {"gpu_busy", kHeldGpusBusyColumn},
                                    {"gpu_tensor_bytes", kTensorBytesColumn}}) {
    const auto sums = sums_over_hosts(recording, column, key.ends_with("bytes"), parts);
    for (std::size_t index = 0; const auto& [sum, hosts] : sums) {
      if (hosts > 0) points.add(key, parts[index].to, sum / (key == "gpu_busy" ? hosts : 1));
      ++index;
    }
  }
}

// Those of one rank, since a tracker has one curve for a name.
void add_user_metrics(const Recording& recording, const Window& window, Points& points) {
  std::map<std::string_view, std::vector<MetricValue>> by_name;
  for (const MetricValue& value : read_user_metrics(recording)) {
    std::vector<MetricValue>& values = by_name[value.name];
    if (!values.empty() && value.stream->writer().rank < values.front().stream->writer().rank) values.clear();
    if (values.empty() || value.stream->writer().rank == values.front().stream->writer().rank) values.push_back(value);
  }
  for (const auto& [name, values] : by_name) {
    const std::int64_t first = std::ranges::upper_bound(values, window.from, {}, &MetricValue::time) - values.begin();
    const std::int64_t end = std::ranges::upper_bound(values, window.to, {}, &MetricValue::time) - values.begin();
    const std::int64_t stride = ((end - first - 1) / kMostPoints) + 1;
    for (std::int64_t index = end - 1; index >= first; index -= stride)
      points.add(name, values[static_cast<std::size_t>(index)].time, values[static_cast<std::size_t>(index)].value,
                 index);
  }
}

// Castagnoli's CRC, rotated and offset as TFRecord stores it.
std::uint32_t masked_crc32c(std::string_view bytes) {
  std::uint32_t crc = UINT32_MAX;
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? 0x82F6'3B78 : 0);
  }
  return std::rotr(~crc, 15) + 0xA282'EAD8;
}

void append_record(const ProtoMessage& event, std::string& out) {
  const auto bytes_of = [](auto number) {
    return std::string(std::bit_cast<std::array<char, sizeof number>>(number).data(), sizeof number);
  };
  for (const std::string& part : {bytes_of(std::uint64_t{event.bytes().size()}), event.bytes()})
    out += part + bytes_of(masked_crc32c(part));
}

}  // namespace

std::vector<TrackedPoint> tracked_series(const OpenRecording& opened, Window window) {
  window.to = std::min(window.to, opened.store().end());
  const Nanos period = std::max(kSecond, (window.to - window.from) / kMostPoints);
  std::vector<Window> parts;
  for (Nanos from = window.from; from < window.to; from += period)
    parts.push_back({from, std::min(from + period, window.to)});

  Points points(opened, "laptime/");
  add_resources(opened.recording, parts, points);
  std::vector<NumberedSteps> steps = number_steps(opened.recording, window);
  std::ranges::stable_sort(steps, {}, &NumberedSteps::end);
  const MeasuredRoofs roofs = steps.empty() ? MeasuredRoofs() : opened.roofs();
  for (const Window& part : parts) {
    const auto after = [&](Nanos time) { return std::ranges::upper_bound(steps, time, {}, &NumberedSteps::end); };
    // One kind, so that validation puts no spikes into the curves.
    const auto throughput = throughput_of({after(part.from), after(part.to)}, opened.summary, ProfileSummary(), roofs);
    if (throughput && throughput->kind == main_step_kind(steps)) points.add_throughput(part.to, throughput);
  }
  add_user_metrics(opened.recording, window, points);
  std::ranges::stable_sort(points.all, {}, &TrackedPoint::wall_time);
  return points.all;
}

std::vector<TrackedPoint> tracked_summary(const OpenRecording& opened, std::optional<Window> part) {
  Points points(opened, "laptime/total/");
  const Nanos end = std::min(part.value_or(Window()).to, opened.store().end());
  if (!part) {
    for (const MeasureInfo& info : kMeasures) points.add(info.key, end, opened.summary.total[info.measure]);
  } else if (end > part->from) {
    const double wall_s = to_seconds(end - part->from);
    points.add("wall_s", end, wall_s);
    Points means(opened, "");
    add_resources(opened.recording, std::array{Window{part->from, end}}, means);
    for (const TrackedPoint& mean : means.all) {
      if (mean.key == "cpu_cores") points.add("cpu_s", end, mean.value * wall_s);
      if (mean.key == "memory_bytes") points.add("peak_memory_bytes", end, mean.value);
    }
  }
  const std::vector<NumberedSteps> steps = number_steps(opened.recording, part.value_or(Window()));
  if (!steps.empty())
    points.add_throughput(end, throughput_of(steps, opened.summary, ProfileSummary(), opened.roofs()));
  return points.all;
}

std::string tensorboard_records(std::span<const TrackedPoint> points, bool begins_file) {
  std::string records;
  if (begins_file) append_record(ProtoMessage().real(1, to_seconds(wall_now())).text(3, "brain.Event:2"), records);
  for (const auto& [key, wall_time, step, value] : points) {
    const ProtoMessage summary =
        ProtoMessage().message(1, ProtoMessage().text(1, key).single(2, static_cast<float>(value)));
    append_record(ProtoMessage().real(1, to_seconds(wall_time)).integer(2, step).message(5, summary), records);
  }
  return records;
}

}  // namespace laptime::inline io::inline trackers
