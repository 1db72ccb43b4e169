#include "collect/stacks/stack_watch.h"

#include <fmt/format.h>

#include <ranges>

#include "base/random.h"
#include "base/text.h"
#include "base/threads.h"
#include "collect/ipc/memory_loans.h"
#include "collect/stacks/denial.h"
#include "format/stack_tables.h"

namespace laptime::inline collect::inline stacks {
namespace {

// Of a core: for each busy process, and for all of them.
constexpr double kShareOfOne = 0.0024;
constexpr double kShareOfAll = 0.01;
// What the budget can save up, for the first sight of a program's code.
constexpr Nanos kBudgetReserve = 10 * kMillisecond;
constexpr Nanos kSamplesPerAge = 500;
constexpr Nanos kLongestBudgetPause = 2 * kSecond;
constexpr Nanos kPatienceWithDenial = 2 * kSecond;

}  // namespace

struct StackWatch::Shared {
  std::shared_ptr<SharedSegment> segment;
  StackLog log;
  Bell bell = 0;
  std::atomic<bool> is_idle = false;
  std::atomic<bool> is_stopping = false;
  std::mutex mutex;
  std::vector<StackTarget> targets;
  bool has_news = false;
};

class StackWatch::Loop {
 public:
  explicit Loop(std::shared_ptr<Shared> shared)
      : shared_(std::move(shared)), page_(&shared_->segment->page()), loans_(*page_), results_(shared_->log) {}

  void run() {
    for (Nanos due = 0;;) {
      const std::uint32_t rings = shared_->bell;
      if (shared_->is_stopping) return;
      const Nanos now = monotonic_now();
      if (shared_->is_idle) {
        wait_for_bell(shared_->bell, rings, std::nullopt);
        due = monotonic_now();
        for (WatchedProcess& process : processes_ | std::views::values) process.skip_to(due);
        continue;
      }
      if (now >= due || page_->cell_start != results_.cell.since()) due = now + pause_after(sample(now), now);
      wait_for_bell(shared_->bell, rings, std::max<Nanos>(due - monotonic_now(), 0));
    }
  }

 private:
  void take_targets(Nanos now) {
    std::map<pid_t, StackTarget> targets;
    {
      const std::scoped_lock lock(shared_->mutex);
      if (!std::exchange(shared_->has_news, false)) return;
      for (const StackTarget& target : shared_->targets) targets[target.pid] = target;
    }
    for (auto entry = processes_.begin(); entry != processes_.end();) {
      const auto target = targets.find(entry->first);
      const bool lives = target != targets.end() && target->second.start_ticks == entry->second.target().start_ticks;
      lives ? entry->second.update(target->second) : entry->second.end(now);
      entry = lives ? std::next(entry) : processes_.erase(entry);
    }
    for (const auto& [pid, target] : targets) processes_.try_emplace(pid, target, results_);
  }

  // A process may lend its memory before the monitor has found it.
  void take_loans(Nanos now) {
    for (Parcel& loan : loans_.take()) early_loans_[loan.pid] = {now, std::move(loan.descriptor)};
    for (auto& [pid, loan] : early_loans_) {
      if (const auto process = processes_.find(pid); process != processes_.end())
        process->second.borrow(std::move(loan.second));
    }
    std::erase_if(early_loans_,
                  [&](const auto& entry) { return !entry.second.second || now - entry.second.first > kSecond; });
  }

  void note_obstacles(Nanos now) {
    std::vector<pid_t> denied;
    for (const auto& [pid, process] : processes_) {
      if (process.access() == PythonProcess::Access::kDenied) denied.push_back(pid);
      if (process.access() == PythonProcess::Access::kUnsupported)
        note(fmt::format("a process runs {}, whose stacks can't be read", process.unsupported()),
             "use Python 3.11 to 3.15");
      const bool may_get_loan = needs_memory_loans() && now - process.access_since() < kPatienceWithDenial;
      if (process.access() != PythonProcess::Access::kDenied || may_get_loan ||
          std::exchange(has_told_of_denial_, true))
        continue;
      const Denial denial = explain_denial(pid);
      note("the stacks of a process can't be read, since " + denial.cause, denial.remedy);
    }
    loans_.ask_for(denied);
  }

  void note(const std::string& detail, const std::string& remedy) {
    if (notes_.insert(detail).second)
      shared_->log.add_row(tables::notes(), monotonic_now(), {kStacksTopic, detail, remedy, false});
  }

  // Gives the number of busy processes.
  int sample(Nanos now) {
    const Nanos cell_start = page_->cell_start;
    if (cell_start != results_.cell.since()) {
      results_.cell = CellTally(results_.catalog, cell_start);
      if (cell_start != 0) young_since_ = now;
    }
    if (const std::int64_t profile = page_->modes.profile.last; std::exchange(profile_, profile) != profile)
      young_since_ = now;
    const bool thorough = now >= next_thorough_;
    take_targets(now);
    if (thorough) take_loans(now);
    int busy = 0;
    for (WatchedProcess& process : processes_ | std::views::values) busy += process.sample(now, thorough) ? 1 : 0;
    if (cell_start != 0) page_->cell_lines.store(results_.cell.lines());
    if (!thorough) return busy;
    next_thorough_ = now + (kDefaultInterval * 3 / 4);
    note_obstacles(now);
    return busy;
  }

  // A token bucket. The thread's whole CPU time counts, since waking up is half of it.
  Nanos pause_after(int busy, Nanos now) {
    const Nanos slowest = std::max<Nanos>(page_->interval, kDefaultInterval);
    const Nanos wanted = std::clamp((now - young_since_) / kSamplesPerAge, slowest / 5, slowest);
    const double share = std::min(kShareOfOne * std::max(busy, 1), kShareOfAll);
    const Nanos cpu = thread_cpu_now();
    const Nanos cost = cpu - std::exchange(cpu_, cpu);
    mean_cost_ += (std::min(cost, 4 * mean_cost_) - mean_cost_) / 8;
    const auto earned = static_cast<Nanos>(static_cast<double>(now - std::exchange(last_sample_, now)) * share);
    balance_ = std::clamp(balance_ + earned - cost, -kBudgetReserve, kBudgetReserve);
    const auto affordable = static_cast<Nanos>(static_cast<double>(mean_cost_) / share);
    // In debt it pays back, and with savings it may spend a little more than it earns.
    const double thrift = 1 - (static_cast<double>(balance_) / kBudgetReserve / 4);
    const Nanos mean =
        std::max(wanted, std::min(static_cast<Nanos>(static_cast<double>(affordable) * thrift), kLongestBudgetPause));
    return static_cast<Nanos>(static_cast<double>(mean) * (0.6 + (0.8 * random_.share())));
  }

  std::shared_ptr<Shared> shared_;
  SegmentHeader* page_;
  MemoryLoans loans_;
  StackResults results_;
  std::map<pid_t, WatchedProcess> processes_;
  std::map<pid_t, std::pair<Nanos, FileDescriptor>> early_loans_;
  std::set<std::string> notes_;
  bool has_told_of_denial_ = false;
  std::int64_t profile_ = 0;
  Nanos young_since_ = monotonic_now();
  Nanos last_sample_ = young_since_;
  Nanos next_thorough_ = 0;
  Nanos cpu_ = 0;
  Nanos mean_cost_ = 50 * kMicrosecond;
  Nanos balance_ = kBudgetReserve;
  Random random_{static_cast<std::uint64_t>(young_since_)};
};

StackWatch::StackWatch(std::shared_ptr<SharedSegment> segment) {
  if (environment("LAPTIME_STACKS") == "0" || is_proc_foreign()) return;
  shared_ = std::make_shared<Shared>(std::move(segment));
  // Made here, so that loans can be taken by the time that the monitor is ready.
  std::thread thread = start_without_signals([loop = std::make_shared<Loop>(shared_), shared = shared_] {
    try {
      loop->run();
    } catch (const std::exception& error) {
      shared->log.add_row(tables::notes(), monotonic_now(),
                          {kStacksTopic, fmt::format("stacks are no longer sampled ({})", error.what()),
                           "a new recording samples them again", true});
    }
  });
  if (thread.joinable()) thread.detach();
}

StackWatch::~StackWatch() {
  if (!shared_) return;
  shared_->is_stopping = true;
  ring_bell(shared_->bell);
}

void StackWatch::follow(std::vector<StackTarget> targets, bool is_idle) {
  if (!shared_) return;
  {
    const std::scoped_lock lock(shared_->mutex);
    shared_->has_news |= targets != shared_->targets;
    shared_->targets = std::move(targets);
  }
  if (shared_->is_idle.exchange(is_idle) && !is_idle) ring_bell(shared_->bell);
}

void StackWatch::write(RowSink& file, bool whole) {
  if (shared_) shared_->log.write(file, whole);
}

}  // namespace laptime::inline collect::inline stacks
