#include "sensors/symptoms.h"

#include "base/units.h"

namespace laptime {

Symptoms::Symptoms(Sample& sample)
    : kernel_(sample.rate("kernel_cores", to_seconds(clock_tick()))),
      storage_wait_(sample.rate("storage_wait", to_seconds(kMillisecond))),
      address_space_(sample.gauge("address_space_bytes", kMebibyte)) {}

void Symptoms::set(Nanos now, std::span<const Process* const> processes, Sample& sample) {
  bool waits = false;
  std::int64_t address_space = 0;
  std::map<pid_t, Nanos> kernel_now;
  for (const Process* process : processes) {
    const Nanos kernel = kernel_now[process->pid()] = process->stat().kernel_cpu;
    if (before_) kernel_total_ += std::max<Nanos>(kernel - kernel_before_[process->pid()], 0);
    waits |= process->stat().state == 'D';
    address_space += process->resident().address_space;
  }
  if (waits) waited_ += now - before_.value_or(now);
  before_ = now;
  kernel_before_ = std::move(kernel_now);
  sample.set(kernel_, kernel_total_ / clock_tick());
  sample.set(storage_wait_, waited_ / kMillisecond);
  sample.set(address_space_, address_space / kMebibyte);
}

}  // namespace laptime
