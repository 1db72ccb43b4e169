#include "collect/stacks/denial.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/kernel_count.h"
#include "base/system_root.h"
#include "collect/ipc/memory_loans.h"
#include "collect/sampler/own_memory.h"

namespace laptime::inline collect::inline stacks {

Denial explain_denial(pid_t pid) {
  const SystemRoot root;
  const auto user = keyed_integer(read_text(root.proc(pid, "status")).value_or(""), "Uid:");
  if (user && std::cmp_not_equal(*user, geteuid()))
    return {"it belongs to another user",
            geteuid() == 0 ? "give the container CAP_SYS_PTRACE" : "run laptime as that user"};
  if (const int probe = 0; !read_own<int>(address_of(&probe)))
    return {"the container or sandbox forbids process_vm_readv", "allow it, as with Docker's --cap-add SYS_PTRACE"};
  // The files of a process that may not be dumped belong to root.
  if (struct stat maps{}; stat(root.proc(pid, "maps").c_str(), &maps) == 0 && maps.st_uid != geteuid())
    return {"it is marked as not dumpable, as set-uid programs are", "run it without that privilege"};
  if (yama_scope() == 1) {
    return {
        "Yama lets only a process's ancestors read it",
        "start it with `laptime run` or in a kernel with `%load_ext laptime`, or ask for kernel.yama.ptrace_scope=0",
        true};
  }
  if (yama_scope() > 1) {
    return {fmt::format("kernel.yama.ptrace_scope is {}, which lets no user read a process", yama_scope()),
            "ask for 1 or 0; a profile needs neither"};
  }
  return {"it has more privileges than laptime, or a security module such as SELinux forbids it",
          "run laptime in the same container, and with the same privileges"};
}

}  // namespace laptime::inline collect::inline stacks
