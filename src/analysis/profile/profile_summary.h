// Where a model's time went: by operator, layer, kernel, device, step and sample, over all of a recording's processes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "analysis/profile/communication.h"
#include "analysis/profile/operator_counts.h"
#include "analysis/profile/sample_summary.h"
#include "format/gpu_formulas.h"
#include "format/reader.h"
#include "perfmodel/operator_cost.h"
#include "store/window.h"

namespace laptime::inline analysis::inline profile {

struct OperatorFigures {
  std::int64_t calls = 0;
  Nanos self = 0;
  Nanos total = 0;
  Nanos device = 0;        // of the work that it launched itself
  Nanos device_total = 0;  // with that of the operators inside it
  std::optional<OperatorCost> cost;
  // Of the calls that the times on the devices are of. They are fewer if the framework's profiler has ended early.
  std::int64_t traced_calls = 0;
  OperatorCost traced_cost;
  CountTallies self_counts;
  CountTallies total_counts;
  bool is_self_estimated = false;
  bool is_total_estimated = false;

  // These two give its rates.
  std::optional<OperatorCost> working_cost() const { return cost && device_total > 0 ? traced_cost : cost; }
  Nanos working_time() const { return device_total > 0 ? device_total : total; }
};

struct OperatorUse {
  std::string_view name;
  OperatorFigures figures;
  std::vector<std::pair<std::string_view, OperatorFigures>> by_inputs;
};

// With the layers inside it.
struct LayerUse {
  Nanos forward = 0;
  Nanos backward = 0;
  Nanos device_forward = 0;
  Nanos device_backward = 0;
  CountTallies counts;  // of its operators, forward and backward
};

// The calls of an operator with a formula for its cost, on one set of inputs in one layer.
struct CallShape {
  std::string_view name;
  std::string_view inputs;
  LayerId layer = 0;
  std::int64_t calls = 0;
  // Both with the operators inside it.
  Nanos host = 0;
  Nanos device = 0;
};

struct ContextUse {
  std::int64_t calls = 0;
  Nanos self = 0;
};

// A kernel, copy or memset in one context.
struct KernelUse {
  OperatorContext context;
  std::string_view name;
  WorkKind kind = WorkKind::kKernel;
  std::string_view collective;
  std::int64_t calls = 0;
  Nanos time = 0;
  Nanos steady_time = 0;  // the part in the steps of the main kind
  std::optional<std::int64_t> bytes;
  std::map<std::string_view, CounterUse> counters;

  // Counts are of all calls, and shares are their mean. With what can be derived from them.
  GpuFigures figures() const;
  // Whether some counter was read in only some calls, and so is an estimate.
  bool took_turns() const;
};

// Its names point into its own texts, so move it and do not copy it.
struct ProfileSummary {
  TextPool texts;
  LayerTree tree;
  std::vector<LayerUse> layers;  // as in the tree
  // Most time first.
  std::vector<OperatorUse> operators;
  std::vector<KernelUse> kernels;
  // These leave out warm-up and, beside training, evaluation. The self time of the operators left out is kept apart.
  std::vector<CallShape> shapes;
  Nanos unsteady_host = 0;
  Nanos unsteady_device = 0;
  std::map<OperatorContext, ContextUse> host_contexts;
  std::vector<DeviceUse> devices;
  std::vector<DeviceUse> steady_devices;  // the same, without the steps that are not of the main kind
  std::vector<StepUse> steps;             // by rank and start
  std::vector<RankProfile> ranks;         // one for each process that is a rank
  SampleSummary samples;
  std::vector<std::string_view> counter_names;  // of the tallies
  bool has_compiled_code = false;
  std::int64_t estimated_calls = 0;  // of operators whose times are their pattern's
  // Where a framework's profiler has ended before the profile and the window did: the earliest such time, since the
  // recording's start. It may lie before the window. All that is "steady" above lies before it.
  std::optional<Nanos> trace_end;
  std::int64_t joined_launches = 0;
  std::int64_t unjoined_launches = 0;

  bool empty() const { return operators.empty() && kernels.empty() && steps.empty(); }
  StepKind main_kind() const { return main_kind_of(steps); }
};

// Sums up one process after the other. A copy goes on by itself, so that the finished profiles of a growing recording
// are read only once.
class ProfileTally {
 public:
  explicit ProfileTally(const Window& window = {}, std::size_t spans_per_chunk = kSpansPerChunk)
      : window_(window), spans_per_chunk_(spans_per_chunk) {}

  // In the order of `profiled_streams`.
  void add_process(const Recording& recording, const Stream& stream);
  ProfileSummary finish(const Recording& recording) &&;

 private:
  class ProcessTally;
  // By rank, host, process and index, so that the profiles of one process add up.
  using Devices = std::map<std::tuple<std::optional<std::int64_t>, std::string, pid_t, std::int64_t>, DeviceUse>;

  void list_operators();
  void list_kernels_and_shapes();

  Window window_;
  std::size_t spans_per_chunk_;
  // Until `finish` all names are ids among the summary's texts, since a copy's views would point into the original.
  ProfileSummary summary_;
  SampleTally samples_;
  Devices devices_;
  Devices steady_devices_;
  std::optional<pid_t> main_process_;
  std::vector<TextId> counter_names_;
  std::unordered_map<std::uint64_t, OperatorFigures> operators_;  // by name and inputs
  // By context, name and collective, and with its counters.
  std::map<std::tuple<OperatorContext, TextId, TextId>, std::pair<KernelUse, std::map<TextId, CounterUse>>> kernels_;
  std::map<std::tuple<TextId, TextId, LayerId>, CallShape> shapes_;  // by name, inputs and layer
};

ProfileSummary summarize_profile(const Recording& recording, const Window& window = {});

}  // namespace laptime::inline analysis::inline profile
