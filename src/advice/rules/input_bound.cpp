// The model waits for its next batch.
#include "advice/rules.h"

namespace laptime::advice {
namespace {

constexpr double kMostWorkers = 8;

struct Loading {
  double seconds = 0;
  double share = 0;  // of the loop that it is in
  bool is_in_loader = true;
  bool has_workers = false;
  double step_s = 0;  // 0 without steps
  double steps = 0;
};

bool has_workers(const ModelSummary& model) {
  for (TextId id = 0; id < model.texts.size(); ++id) {
    if (model.texts[id].starts_with("enumerate(DataLoader)#_MultiProcessing")) return true;
  }
  return false;
}

std::optional<Loading> of_steps(const Scene& scene, const Steps& steps) {
  // Workers deliver in bursts, so the typical step may not wait at all. The first waits for them to start.
  double waited_s = 0;
  double all_s = 0;
  for (const StepUse* before = nullptr; const StepUse& step : scene.model->steps) {
    const bool is_first = before == nullptr || before->rank != step.rank;
    waited_s += is_first ? 0 : to_seconds(step.phases[static_cast<std::size_t>(Phase::kDataLoading)]);
    all_s += is_first ? 0 : to_seconds(step.wall);
    before = &step;
  }
  const double step_s = all_s / static_cast<double>(scene.model->steps.size()) * steps.count / (steps.count - 1);
  if (waited_s > 0) {
    const double share = waited_s / all_s;
    return Loading{share * step_s * steps.count, share, true, has_workers(*scene.model), step_s, steps.count};
  }
  // A loop that fetches its batches by itself.
  const double share = steps[Phase::kOther] / steps.wall_s;
  if (share < 0.45 || steps[Phase::kOther] < 3e-3 || steps[Phase::kBackward] <= 0 || scene.has_devices())
    return std::nullopt;
  return Loading{steps[Phase::kOther] * steps.count, share, false, false, steps.wall_s, steps.count};
}

std::optional<Loading> loading_of(const Scene& scene) {
  if (const std::optional<Steps> steps = typical_step(scene)) return of_steps(scene, *steps);
  if (scene.model == nullptr || scene.has_ranks) return std::nullopt;
  // Inference has no steps.
  std::array<double, kPhases> phases_s{};
  for (const auto& [place, use] : scene.model->host_places)
    phases_s[static_cast<std::size_t>(place.phase)] += to_seconds(use.self);
  const double seconds = std::min(phases_s[static_cast<std::size_t>(Phase::kDataLoading)], scene.wall_s);
  if (seconds <= 0 || scene.model->tree.layers().size() < 2) return std::nullopt;
  return Loading{seconds, seconds / scene.wall_s, true, has_workers(*scene.model)};
}

std::string describe(const Loading& loading, double exposed_s, bool on_gpu) {
  return fmt::format("{} of {} passes {}{}", percent(loading.share * exposed_s / loading.seconds),
                     loading.step_s > 0 ? "a step of " + format_seconds(loading.step_s) : "the time",
                     loading.is_in_loader ? "in the DataLoader" : "outside the model",
                     on_gpu ? ", with the GPU idle" : "");
}

double loading_cpu_s(const Scene& scene, Phase phase) {
  double sum = 0;
  for_each_stack(*scene.model, [&](Frames, ThreadGroup, const Hotspot& spot, double seconds) {
    if (spot.place.phase == phase && spot.state != SampleState::kSpin && spot.state != SampleState::kWaiting)
      sum += seconds;
  });
  return sum;
}

std::optional<SourcePlace> line_of_loading(const Scene& scene, Phase phase) {
  std::map<CodeLine, double> lines;
  for_each_stack(*scene.model, [&](Frames frames, ThreadGroup group, const Hotspot& spot, double seconds) {
    const auto own = std::ranges::find_if(frames, &CodeLine::is_users);
    if (own != frames.end() && group == ThreadGroup::kMain && spot.place.phase == phase &&
        spot.state != SampleState::kSpin)
      lines[*own] += seconds;
  });
  const auto most = std::ranges::max_element(lines, {}, [](const auto& entry) { return entry.second; });
  return most != lines.end() ? std::optional(scene.place_of(most->first)) : std::nullopt;
}

}  // namespace

Verdict input_bound(const Scene& scene) {
  const std::optional<Loading> loading = loading_of(scene);
  if (!loading || loading->share < 0.2) return std::nullopt;
  // A GPU that still has work queued loses nothing.
  double exposed_s = loading->seconds;
  // Its idle time is only known from its first work on, which comes after the first batch.
  const double all_batches = loading->steps > 1 ? loading->steps / (loading->steps - 1) : 1;
  if (scene.has_devices()) exposed_s = std::min(exposed_s, device_mean(scene, &DeviceUse::idle_input) * all_batches);
  if (!scene.is_worth(exposed_s)) return std::nullopt;

  const Phase phase = loading->is_in_loader ? Phase::kDataLoading : Phase::kOther;
  // Workers hide the loading behind the rest of the step, as far as there are cores for them.
  const double rest_s = std::max(loading->seconds / loading->share - exposed_s, 1e-9);
  const double workers = std::clamp(std::ceil(1.5 * loading->seconds / rest_s), 2.0, kMostWorkers);
  double least_s = scene.wall_s - exposed_s + std::max(loading->seconds / workers - rest_s, 0.0);
  if (scene.has_samples() && scene.cpus) {
    // Where the model's threads have all cores, each moment that a worker computes holds all of them up.
    const double cpu_s = loading_cpu_s(scene, phase);
    const bool has_all_cores = useful_cpu_s(scene) - cpu_s > (*scene.cpus - 0.75) * (scene.wall_s - exposed_s);
    least_s = std::max(least_s + (has_all_cores ? cpu_s : 0), useful_cpu_s(scene) / *scene.cpus);
  }
  const bool workers_help = scene.wall_s - least_s > exposed_s / 2;
  std::string advice = "No cores are free for loading, so prepare the samples once, before the loop, and keep them";
  if (workers_help) advice = fmt::format("Give the DataLoader num_workers={:g}", workers);
  if (workers_help && loading->has_workers)
    advice = fmt::format("Give the DataLoader {:g} times as many workers", workers);
  if (workers_help && !loading->is_in_loader)
    advice = fmt::format("If that prepares the batch, move it into a DataLoader with num_workers={:g}", workers);
  Finding finding = scene.delay("input-bound", workers_help ? scene.wall_s - least_s : exposed_s,
                                describe(*loading, exposed_s, scene.has_devices()), advice);
  finding.source = line_of_loading(scene, phase);
  return finding;
}

}  // namespace laptime::advice
