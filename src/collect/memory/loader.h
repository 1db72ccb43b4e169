// The dynamic loader's list of libraries, and the care that its lock needs.
//
// A program may hold that lock while it waits for the GIL, as threadpoolctl does, and a child that is forked while
// anyone holds it has it locked for good. So changes of the list are noticed without the lock, no lock of ours is held
// while waiting for it, and a fork waits for our own walks.
#pragma once

#include <link.h>

#include <functional>

#include "collect/sampler/own_memory.h"

namespace laptime::inline collect::inline memory {

// The last library in the list, where new ones are added.
class ListEnd {
 public:
  // With the loader's lock, or in a process with one thread.
  static ListEnd now();
  // It takes no lock.
  bool has_moved() const;
  Address base() const { return base_; }

 private:
  Address entry_ = 0;
  Address base_ = 0;
};

// No library is loaded or unloaded while `work` runs. It must not throw.
void with_loader_lock(const std::function<void()>& work);
// Inside that.
void for_each_library(const std::function<void(const dl_phdr_info&)>& visit);
// Of the libraries that were ever loaded.
std::uint64_t count_of_loads();
// A library is listed before it is relocated. All that were listed before this call are complete after it.
void wait_for_loads();

}  // namespace laptime::inline collect::inline memory
