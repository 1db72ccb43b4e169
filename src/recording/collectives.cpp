#include "recording/collectives.h"

#include <algorithm>

#include "base/text.h"

namespace laptime {
namespace {

bool synchronises(std::string_view name) {
  std::string plain = lower_case(name);
  std::erase(plain, '_');
  return holds_any(plain, {"allreduce", "allgather", "reducescatter", "alltoall", "barrier"}) &&
         !holds_any(plain, {"monitored"});
}

}  // namespace

bool is_collective_kernel(std::string_view name) { return holds_any(name.substr(0, 16), {"nccl", "rccl", "msccl"}); }

bool is_collective_span(std::string_view name) {
  return name.starts_with("gloo:") || name.starts_with("mpi:") || name.starts_with("ucc:");
}

bool is_mpi_library(std::string_view file) {
  return holds_any(file, {"libmpi", "libopen-pal", "mca_", "libucp", "libuct", "libfabric"});
}

Meetings meetings_in(const OperatorLog& log) {
  Meetings meetings;
  for (const DeviceWork& work : log.work) {
    const std::string_view kind = log.texts[work.collective != 0 ? work.collective : work.name];
    if (work.kind == WorkKind::kKernel && is_collective_kernel(log.texts[work.name]) && synchronises(kind))
      meetings[std::string(kind)].push_back({work.start, work.end()});
  }
  for (const HostSpan& span : log.spans) {
    const std::string_view name = log.texts[span.name];
    if (is_collective_span(name) && synchronises(name))
      meetings[std::string(name).append(log.texts[span.inputs])].push_back({span.start, span.end()});
  }
  for (auto& [kind, list] : meetings) std::ranges::sort(list, {}, &Meeting::start);
  return meetings;
}

}  // namespace laptime
