// The XSpace messages that the profilers of TensorFlow and JAX write: planes, with lines, with events, with stats.
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "formats/protobuf.h"
#include "formats/xplane_fields.h"
#include "importers/framework_trace.h"

namespace laptime {
namespace {

using namespace xplane;

constexpr std::size_t kLargestXSpace = std::size_t{2} << 30;  // as for any protobuf
constexpr std::string_view kGpuPrefix = "/device:GPU:";
constexpr std::string_view kPoolPrefix = "ThreadpoolListener::";
constexpr std::uint64_t kLargestNanos = std::uint64_t{1} << 61;

struct Stats {
  std::int64_t correlation = kNull;
  std::int64_t start_time = 0;
  std::int64_t task = kNull;
  bool is_step = false;
  std::string_view tf_op, jax_name, hlo_op, shapes, copy_details, memset_details, model;
};

struct OperatorName {
  std::string_view name;
  std::string scope;
  Pass pass = Pass::kUnsaid;
};

// Keras puts an optimizer's operators under its name.
bool names_optimizer(std::string_view scope) {
  constexpr auto kNames = std::to_array<std::string_view>({"adam", "adamw", "adamax", "nadam", "adagrad", "adadelta",
                                                           "adafactor", "sgd", "rmsprop", "lamb", "lion", "ftrl"});
  const auto is_same = [](char a, char b) { return std::tolower(static_cast<unsigned char>(a)) == b; };
  return std::ranges::any_of(kNames, [&](std::string_view name) { return std::ranges::equal(scope, name, is_same); });
}

// From "gradient_tape/replica_1/model/dense/MatMul" or "jit(step)/transpose(jvp(Dense_0))/dot_general".
OperatorName parse_path(std::string_view path) {
  OperatorName result;
  for (std::string_view part : split(path, '/')) {
    if (!result.name.empty()) result.scope.append(result.scope.empty() ? "" : "/").append(result.name);
    const bool marks_backward = part.ends_with("gradient_tape") || part == "gradients";
    if (marks_backward || part.starts_with("transpose(")) result.pass = Pass::kBackward;
    if (result.scope.empty() && result.pass == Pass::kUnsaid && names_optimizer(part)) result.pass = Pass::kOptimizer;
    while ((part.starts_with("transpose(") || part.starts_with("jvp(")) && part.ends_with(')'))
      part = part.substr(part.find('(') + 1, part.size() - part.find('(') - 2);
    const bool is_scaffolding = marks_backward || part.starts_with("replica_") || part == "jit(main)";
    result.name = is_scaffolding ? "" : part;
  }
  return result;
}

bool names_operator(std::string_view part) {
  constexpr auto kNames = std::to_array<std::string_view>({"Add", "BiasAdd", "Cast", "convolution", "Einsum", "einsum",
                                                           "GatherV2", "MatMul", "MaxPool2d", "Mean", "Mul", "Reshape",
                                                           "Sub", "mul", "sub", "truediv"});
  if (const std::size_t end = part.find_last_not_of("0123456789"); end < part.size() && part[end] == '_')
    part = part.substr(0, end);
  return std::ranges::count(kNames, part) > 0;
}

// TensorFlow writes "path:Type". Empty if this is none.
OperatorName parse_tf_op(std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::string_view type = colon != std::string_view::npos ? text.substr(colon + 1) : "";
  if (type.empty() || text.find(' ') != std::string_view::npos || type.find(':') != std::string_view::npos) return {};
  OperatorName result = parse_path(text.substr(0, colon));
  result.name = type;
  if (result.pass == Pass::kOptimizer || result.scope.starts_with("_send_"))
    result.scope = result.pass == Pass::kOptimizer ? result.scope.substr(0, result.scope.find('/')) : "";
  // An operator's gradients and its reads of variables lie under its own name, which is no layer's.
  const std::size_t slash = result.scope.rfind('/');
  if (names_operator(std::string_view(result.scope).substr(slash + 1))) result.scope.resize(slash + 1 > 0 ? slash : 0);
  return result;
}

OperatorName operator_in(const Stats& stats) {
  if (OperatorName named = parse_tf_op(stats.tf_op); !named.name.empty()) return named;
  if (stats.hlo_op.empty()) return {};
  if (!stats.jax_name.empty()) return parse_path(stats.jax_name);
  return {stats.hlo_op.substr(0, stats.hlo_op.find('.')), "", Pass::kUnknown};
}

bool is_keras_step(std::string_view name) {
  constexpr std::string_view kCall = "EagerLocalExecute: __inference_";
  if (!name.starts_with(kCall)) return false;
  name.remove_prefix(kCall.size());
  return name.starts_with("one_step_on_") || name.starts_with("multi_step_on_") || name.starts_with("train_function_");
}

std::int64_t size_in(std::string_view details) {
  for (std::string_view word : split(details, ' ')) {
    const std::string_view key = take_until(word, ':');
    if (key == "size" || key == "num_bytes") return parse_integer(word).value_or(kNull);
  }
  return kNull;
}

class PlaneReader {
 public:
  PlaneReader(FrameworkTrace& trace, std::string_view bytes) : trace_(&trace), bytes_(bytes) {
    for (const ProtoField& field : ProtoFields(bytes)) {
      if (field.number == plane::kName) name_ = field.bytes;
      if (field.number != plane::kEventMetadata && field.number != plane::kStatMetadata) continue;
      auto& table = field.number == plane::kEventMetadata ? event_metadata_ : stat_names_;
      const std::string_view value = ProtoFields(field.bytes).find(metadata::kValue).bytes;
      table[ProtoFields(field.bytes).find(metadata::kKey).integer] =
          field.number == plane::kEventMetadata ? value : ProtoFields(value).find(metadata::kName).bytes;
    }
    if (name_.starts_with(kGpuPrefix)) device_ = parse_integer(name_.substr(kGpuPrefix.size()));
  }

  void read() {
    Stats stats;
    for (const ProtoField& field : ProtoFields(bytes_)) {
      if (field.number == plane::kStat) add_stat(field.bytes, stats);
      if (field.number == plane::kLine) read_line(field.bytes);
    }
    if (stats.start_time > 0) trace_->base_time = std::min<Nanos>(stats.start_time, kLargestNanos);
    if (device_ && !stats.model.empty()) trace_->log.device_names[*device_] = trace_->add_text(stats.model);
  }

 private:
  struct Event {
    std::string_view name;
    Nanos start = 0;
    Nanos length = 0;
    Stats stats;
  };

  void add_stat(std::string_view bytes, Stats& stats) {
    std::string_view name;
    std::string_view text;
    std::int64_t number = kNull;
    for (const ProtoField& field : ProtoFields(bytes)) {
      if (field.number == stat::kMetadata) name = stat_names_[field.integer];
      if (field.number == stat::kText) text = field.bytes;
      if (field.number == stat::kReference) text = stat_names_[field.integer];
      if (field.number == stat::kUnsigned || field.number == stat::kSigned)
        number = static_cast<std::int64_t>(field.integer);
    }
    if (name == "correlation_id") stats.correlation = number;
    if (name == "_p" || name == "_c") stats.task = number;
    if (name == "profile_start_time") stats.start_time = number;
    if (name == "step_num") stats.is_step = true;
    if (name == "tf_op" || name == "level 0") stats.tf_op = text;
    if (name == "name") stats.jax_name = text;
    if (name == "hlo_op") stats.hlo_op = text;
    if (name == "shape") stats.shapes = text;
    if (name == "memcpy_details") stats.copy_details = text;
    if (name == "memset_details") stats.memset_details = text;
    if (name == "gpu_device_name") stats.model = text;
  }

  Event read_event(std::string_view bytes, Nanos line_start) {
    Event result{.start = line_start};
    for (const ProtoField& field : ProtoFields(bytes)) {
      const auto nanos = static_cast<Nanos>(field.integer) / 1000;
      if (field.number == event::kOffset) result.start = line_start + nanos;
      if (field.number == event::kDuration) result.length = std::max<Nanos>(nanos, 0);
      if (field.number == event::kStat) add_stat(field.bytes, result.stats);
      if (field.number != event::kMetadata) continue;
      for (const ProtoField& shared : ProtoFields(event_metadata_[field.integer])) {
        if (shared.number == metadata::kName || (shared.number == metadata::kDisplayName && result.name.empty()))
          result.name = shared.bytes;
        if (shared.number == metadata::kStat) add_stat(shared.bytes, result.stats);
      }
    }
    return result;
  }

  void read_line(std::string_view bytes) {
    std::uint64_t id = 0;
    std::string_view name;
    Nanos start = 0;
    for (const ProtoField& field : ProtoFields(bytes)) {
      if (field.number == line::kId) id = field.integer;
      if (field.number == line::kName) name = field.bytes;
      if (field.number == line::kStart) start = static_cast<Nanos>(std::min(field.integer, kLargestNanos));
    }
    const bool on_host = name_.starts_with("/host:");
    // A device's other lines only sum its streams up.
    if (device_ && !name.starts_with("Stream")) return;
    for (const ProtoField& field : ProtoFields(bytes)) {
      if (field.number != line::kEvent) continue;
      if (device_) {
        add_work(read_event(field.bytes, start), static_cast<std::int16_t>(device_.value_or(0)),
                 static_cast<std::int32_t>(id));
      } else if (on_host) {
        add_span(read_event(field.bytes, start), thread_of(id, name), name);
      } else {
        ++trace_->unknown_events;
      }
    }
  }

  std::uint16_t thread_of(std::uint64_t id, std::string_view name) {
    const std::uint16_t thread = trace_->thread_index(1, static_cast<std::int64_t>(id & INT64_MAX));
    if (trace_->log.threads[thread].name == 0) trace_->log.threads[thread].name = trace_->add_text(name);
    return thread;
  }

  void add_pool_event(const Event& event, std::uint16_t thread) {
    PoolWork& pool = trace_->pool_work;
    const std::string_view what = event.name.substr(kPoolPrefix.size());
    if (what == "Record") pool.handovers[event.stats.task] = {thread, event.start};
    if (what == "StartRegion") pool.runs.push_back({event.stats.task, {thread, event.start}});
    if (what == "StopRegion" && !pool.runs.empty() && pool.runs.back().start.thread == thread)
      pool.runs.back().end = event.start;
  }

  void add_span(const Event& event, std::uint16_t thread, std::string_view thread_name) {
    if (event.name.starts_with(kPoolPrefix)) {
      add_pool_event(event, thread);
      return;
    }
    if (event.length == 0 || event.name.starts_with('$')) {
      ++trace_->left_out[event.length == 0 ? "instants" : "Python calls"];
      return;
    }
    HostSpan span{.start = event.start, .length = event.length, .link = event.stats.correlation, .thread = thread};
    OperatorName op = parse_tf_op(event.name);
    if (op.name.empty() && !event.stats.hlo_op.empty()) op = operator_in(event.stats);
    if (span.link != kNull || op.name.empty()) {
      span.name = is_keras_step(event.name) ? 0 : trace_->add_text(event.name);
      span.kind = event.stats.is_step || is_keras_step(event.name) ? SpanKind::kStep : SpanKind::kAnnotation;
      if (span.link != kNull) span.kind = SpanKind::kLaunch;
    } else {
      const std::string_view shapes = event.stats.shapes;
      span.name = trace_->add_text(op.name);
      span.scope = trace_->add_text(op.scope);
      span.inputs = trace_->add_text(shapes.size() > 2 ? shapes.substr(1, shapes.size() - 2) : "");
      // Input is prepared beside the step, and is no part of its forward pass.
      span.pass = thread_name.starts_with("tf_data") ? Pass::kUnknown : op.pass;
    }
    trace_->log.spans.push_back(span);
  }

  void add_work(const Event& event, std::int16_t device, std::int32_t stream) {
    const Stats& stats = event.stats;
    const OperatorName op = operator_in(stats);
    WorkKind kind = WorkKind::kKernel;
    if (!stats.copy_details.empty() || event.name.starts_with("Memcpy")) kind = WorkKind::kCopy;
    if (!stats.memset_details.empty() || event.name.starts_with("Memset")) kind = WorkKind::kMemset;
    trace_->log.work.push_back({.start = event.start,
                                .length = event.length,
                                .link = stats.correlation,
                                .bytes = size_in(kind == WorkKind::kCopy ? stats.copy_details : stats.memset_details),
                                .name = trace_->add_text(event.name),
                                .operator_name = trace_->add_text(op.name),
                                .scope = trace_->add_text(op.scope),
                                .stream = stream,
                                .device = device,
                                .kind = kind,
                                .pass = op.pass});
  }

  FrameworkTrace* trace_;
  std::string_view bytes_;
  std::string_view name_;
  std::optional<std::int64_t> device_;
  std::unordered_map<std::uint64_t, std::string_view> event_metadata_;
  std::unordered_map<std::uint64_t, std::string_view> stat_names_;
};

}  // namespace

bool looks_like_xplane(std::string_view start) {
  ByteCursor cursor(start);
  if (cursor.varint() != (space::kPlane << 3 | 2) || cursor.varint() == 0) return false;
  const std::string_view name = ProtoFields(cursor.rest().substr(0, 256)).find(plane::kName).bytes;
  return name.starts_with("/host:") || name.starts_with("/device:") || name == "Task Environment";
}

// Plane by plane. A plane that is cut off has lost its names, which come last, and so is of no use.
FrameworkTrace read_xplane(InputStream& input) {
  FrameworkTrace trace;
  while (!input.window().empty() || input.read_more()) {
    ByteCursor cursor(input.window());
    const auto field = read_proto_field(cursor);
    if (!field) {
      if (input.window().size() > kLargestXSpace) throw invalid("a plane of it is larger than 2 GiB");
      if (input.read_more()) continue;
      trace.is_cut = true;
      break;
    }
    if (field->number == space::kPlane) PlaneReader(trace, field->bytes).read();
    if (field->number == space::kHost) trace.host = truncate_utf8(field->bytes, 255);
    input.consume(input.window().size() - cursor.rest().size());
  }
  return trace;
}

}  // namespace laptime
