#include "collect/sampler/awaits.h"

#include <vector>

namespace laptime::inline collect::inline sampler {

AwaitShares share_among_tasks(std::span<const SuspendedTask> tasks, std::span<const CodeAddress> loop,
                              ProfileStacks& stacks, Nanos now) {
  AwaitShares shares;
  std::vector<StackId> joiners;
  std::size_t library_tasks = 0;
  for (const SuspendedTask& task : tasks) {
    const StackTable::Author author = stacks.author_of(task.stack, now);
    if (author == StackTable::Author::kLibrary && !task.awaits_tasks) ++library_tasks;
    if (author != StackTable::Author::kUser) continue;
    std::vector<CodeAddress> whole = task.stack;
    whole.insert(whole.end(), loop.begin(), loop.end());
    const StackId stack = stacks.add(whole, /*is_main_thread=*/false, now).stack;
    if (task.awaits_tasks) {
      joiners.push_back(stack);
    } else {
      ++shares[stack];
    }
  }
  if (joiners.empty()) return shares;
  const std::size_t passed_on = shares.empty() ? joiners.size() : library_tasks;
  for (std::size_t turn = 0; turn < passed_on; ++turn) ++shares[joiners[turn % joiners.size()]];
  return shares;
}

}  // namespace laptime::inline collect::inline sampler
