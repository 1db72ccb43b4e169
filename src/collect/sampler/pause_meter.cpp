#include "collect/sampler/pause_meter.h"

#include <malloc.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/file.h"
#include "base/kernel_count.h"
#include "collect/sensors/proc_files.h"

namespace laptime::inline collect::inline sampler {
namespace {

std::int64_t high_water_mark() {
  return keyed_kibibytes(read_text("/proc/self/status").value_or(""), "VmHWM:").value_or(0);
}

Nanos cpu_of_process() { return read_clock(CLOCK_PROCESS_CPUTIME_ID).value_or(0); }

}  // namespace

std::int64_t own_resident_bytes() {
  return parse_statm(read_text("/proc/self/statm").value_or("")).value_or(Resident()).total();
}

PauseMeter::PauseMeter()
    : pause_{.start = monotonic_now(), .cpu = -cpu_of_process()},
      resident_(own_resident_bytes()),
      high_water_(high_water_mark()) {}

void PauseMeter::note_memory() {
  const std::int64_t mark = high_water_mark();
  pause_.added_bytes = std::max(pause_.added_bytes, (mark > high_water_ ? mark : own_resident_bytes()) - resident_);
}

void PauseMeter::add_file(const std::string& path) {
  if (struct stat status{}; stat(path.c_str(), &status) == 0) pause_.file_bytes += status.st_size;
  note_memory();
}

Pause PauseMeter::finish() {
  note_memory();
#ifdef __GLIBC__
  if (pause_.file_bytes > 0) malloc_trim(0);
#endif
  pause_.length = monotonic_now() - pause_.start;
  // The work takes one thread at a time. Anything more is of the program's other threads.
  pause_.cpu = std::min(pause_.cpu + cpu_of_process(), pause_.length);
  return pause_;
}

}  // namespace laptime::inline collect::inline sampler
