// One core works while others are free.
#include "advice/rules.h"

namespace laptime::advice {
namespace {

// What a first attempt usually reaches.
constexpr double kMostCores = 8, kEfficiency = 0.9;
// Imports and the loading of files are serial too, but are not the program's own work.
constexpr double kMostReadsPerSecond = 150;

bool computes_on_one_core(const Curve& piece) {
  const double cores = piece.rate(Signal::kCpu).value_or(0);
  const double wanted = cores + piece.rate(Signal::kQueued).value_or(0);
  // A thread that waits for a GPU spins.
  const bool feeds_gpu = piece.highest(Signal::kGpusHeld) != 0.0 && piece.rate(Signal::kGpuBusy) > 0.02;
  return cores > 0.25 && cores < 1.2 && wanted > 0.75 && wanted < 1.6 && !feeds_gpu &&
         piece.rate(Signal::kReadCalls) < kMostReadsPerSecond;
}

}  // namespace

Verdict single_thread(const Scene& scene) {
  if (!scene.is_well_sampled() || scene.cpus < 2.0 || scene.has_ranks || scene.has_devices()) return std::nullopt;
  double serial_s = 0;
  double all_s = 0;
  for (const Curve& piece : scene.curve().pieces(0.35)) {
    all_s += piece.seconds();
    serial_s += computes_on_one_core(piece) ? piece.seconds() : 0;
  }
  if (serial_s < std::max(0.6 * all_s, 1.0)) return std::nullopt;
  serial_s *= scene.wall_s / all_s;
  const double cores = std::min(std::floor(scene.cpus.value_or(1)), kMostCores);
  Finding finding = scene.delay(
      "single-thread", serial_s * (1 - 1 / (1 + kEfficiency * (cores - 1))),
      fmt::format("one core of {:g} did all the work for {}, {} of the time", scene.cpus.value_or(1),
                  format_seconds(serial_s), percent(serial_s / scene.wall_s)),
      fmt::format("Split the work among {0:g} workers of a ProcessPoolExecutor, or give native code {0:g} threads, as "
                  "with torch.set_num_threads or n_jobs",
                  cores));
  finding.source = scene.busiest_line({SampleState::kPython, SampleState::kNative});
  finding.wants_profile = !scene.has_samples();
  return finding;
}

}  // namespace laptime::advice
