#include "collect/ipc/memory_loans.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "base/made_once.h"
#include "base/proc_stat.h"

namespace laptime::inline collect::inline ipc {
namespace {

constexpr std::string_view kLoanService = "-memory";

void lend(const SegmentHeader& page, pid_t pid) {
  const FileDescriptor connection = connect_to(kLoanService, page.recording.data(), page.monitor);
  if (!connection) return;
  if (const FileDescriptor memory = FileDescriptor::open(SystemRoot().proc(pid, "mem"), O_RDONLY))
    send_descriptor(connection, memory.get(), pid);
}

}  // namespace

std::int64_t yama_scope() {
  return made_once([] { return read_integer("/proc/sys/kernel/yama/ptrace_scope").value_or(0); });
}

void lend_own_memory(const SegmentHeader& page) {
  if (page.takes_memory_loans) lend(page, getpid());
}

void lend_wanted_memory(SegmentHeader& page) {
  constexpr std::size_t kMostGenerations = 64;
  if (!page.takes_memory_loans) return;
  for (std::atomic<pid_t>& slot : page.memory_wanted) {
    pid_t pid = slot;
    if (pid == 0) continue;
    // Another rank's supervisor may be the ancestor, and Linux logs each attempt that it denies.
    const bool is_ours =
        pid == getpid() || std::ranges::count(ancestors_of(SystemRoot(), pid, kMostGenerations), getpid()) > 0;
    if (is_ours && slot.compare_exchange_strong(pid, 0)) lend(page, pid);
  }
}

MemoryLoans::MemoryLoans(SegmentHeader& page)
    : page_(&page),
      listener_(needs_memory_loans() ? listen_for(kLoanService, page.recording.data(), SOCK_NONBLOCK)
                                     : FileDescriptor()) {
  page.takes_memory_loans = static_cast<bool>(listener_);
}

void MemoryLoans::ask_for(std::span<const pid_t> pids) {
  if (!listener_) return;
  for (std::size_t index = 0; std::atomic<pid_t>& slot : page_->memory_wanted)
    slot = index < pids.size() ? pids[index++] : 0;
}

std::vector<Parcel> MemoryLoans::take() {
  constexpr int kMostAtOnce = 256;
  std::vector<Parcel> loans;
  const auto receive = [&](const FileDescriptor& connection) {
    Parcel loan = receive_descriptor(connection);
    if (!loan.descriptor) return false;
    loans.push_back(std::move(loan));
    return true;
  };
  for (const FileDescriptor& connection : std::exchange(silent_, {})) receive(connection);
  for (int count = 0; listener_ && count < kMostAtOnce; ++count) {
    FileDescriptor connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!connection) break;
    if (is_own_user(connection) && !receive(connection)) silent_.push_back(std::move(connection));
  }
  return loans;
}

}  // namespace laptime::inline collect::inline ipc
