#pragma once

#include <algorithm>

#include "base/clock.h"

namespace laptime {

// Holds a task of unknown cost to a share of one core. Unused time is saved up to `reserve`.
class CpuBudget {
 public:
  CpuBudget(double share, Nanos reserve) : share_(share), reserve_(reserve), balance_(reserve) {}

  bool allows(Nanos now) {
    if (updated_ != 0) {
      balance_ = std::min(reserve_, balance_ + static_cast<Nanos>(static_cast<double>(now - updated_) * share_));
    }
    updated_ = now;
    return balance_ > 0;
  }

  bool has_plenty() const { return balance_ > reserve_ / 2; }

  // For a task that ran on another thread.
  void spend(Nanos cpu) { balance_ -= cpu; }

  template <typename Task>
  void spend_on(const Task& task) {
    const Nanos before = thread_cpu_now();
    task();
    balance_ -= thread_cpu_now() - before;
  }

 private:
  double share_;
  Nanos reserve_;
  Nanos balance_;
  Nanos updated_ = 0;
};

}  // namespace laptime
