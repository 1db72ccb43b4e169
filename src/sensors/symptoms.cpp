#include "sensors/symptoms.h"

#include "base/units.h"

namespace laptime {

Symptoms::Symptoms(Sample& sample)
    : kernel_(sample.rate("kernel_cores", to_seconds(clock_tick()))),
      turns_(sample.rate("turns_per_s", 1)),
      storage_wait_(sample.rate("storage_wait", to_seconds(kMillisecond))),
      address_space_(sample.gauge("address_space_bytes", kMebibyte)) {}

void Symptoms::set(Nanos now, std::span<const Process* const> processes, Sample& sample) {
  bool waits = false;
  std::int64_t address_space = 0;
  bool knows_turns = false;
  std::map<pid_t, Totals> before = std::exchange(by_process_, {});
  for (const Process* process : processes) {
    const Totals own = by_process_[process->pid()] = {process->stat().kernel_cpu, process->turns()};
    if (before_) total_.kernel += std::max<Nanos>(own.kernel - before[process->pid()].kernel, 0);
    total_.turns += std::max<std::int64_t>(own.turns - before[process->pid()].turns, 0);
    knows_turns |= process->waits_known();
    waits |= process->stat().state == 'D';
    address_space += process->resident().address_space;
  }
  if (waits) waited_ += now - before_.value_or(now);
  before_ = now;
  sample.set(kernel_, total_.kernel / clock_tick());
  if (knows_turns) sample.set(turns_, total_.turns);
  sample.set(storage_wait_, waited_ / kMillisecond);
  sample.set(address_space_, address_space / kMebibyte);
}

}  // namespace laptime
