// Who a host's monitor is there for. It lies in shared memory that starts as zeros.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/clock.h"

namespace laptime::inline collect::inline ipc {

struct Client {
  enum class Kind : std::uint8_t {
    kNone,        // the slot is being filled, or is free
    kProgram,     // records itself
    kSupervisor,  // only starts and reaps its target
    kDaskWorker,
    kRaylet,  // starts Ray's workers
    kSlurmTask,
    kAttached,  // ran before the recording, and knows nothing of it
    kAgent,     // of laptime's, which is not measured
  };

  std::atomic<pid_t> pid;
  std::atomic<Kind> kind;
  std::atomic<pid_t> target;
  std::atomic<bool> left;
  std::array<char, 96> name;
};

class ClientRegistry {
 public:
  // Null if the monitor is ending, or all slots are taken.
  Client* admit(pid_t pid, Client::Kind kind, std::string_view name = "");
  std::span<Client> all();
  Client* find(pid_t pid, Client::Kind kind);
  // Whether another one has neither left nor died.
  bool has_other_clients(const Client& client);

  // For the monitor. After true, nobody is admitted any more.
  //
  // This and `admit` are a Dekker handshake. A newcomer takes its slot and then reads the flag; the monitor sets the
  // flag and then reads the slots. All four are sequentially consistent, so at least one side sees the other and backs
  // out.
  template <typename AnyonePresent>
  bool close_unless(const AnyonePresent& anyone_present) {
    if (anyone_present()) return false;
    is_closed_ = true;
    if (anyone_present()) is_closed_ = false;
    return is_closed_;
  }
  static void vacate(Client& client);

 private:
  std::atomic<bool> is_closed_;
  std::atomic<std::int64_t> used_;
  std::array<Client, 1024> slots_;
};

}  // namespace laptime::inline collect::inline ipc
