// Samples the objects that Python's own allocator holds. The larger ones pass through malloc, whose hook has them.
#pragma once

#include "collect/memory/allocation_sites.h"
#include "collect/python/module_names.h"

namespace laptime::inline collect::inline python {

// Make and destroy it with the GIL. Under the hooks of a tool that comes later, ours pass everything on until that has
// ended.
class ObjectHooks {
 public:
  ObjectHooks();
  ObjectHooks(const ObjectHooks&) = delete;
  ObjectHooks& operator=(const ObjectHooks&) = delete;
  ~ObjectHooks();

  // False if tracemalloc or another tool has hooks there. When that ends, it would drop ours unseen.
  bool sees_objects() const { return sees_objects_; }

 private:
  bool sees_objects_;
};

// For AllocationSites.
StackPrint print_own_stack(Address thread, const ModuleNames& modules);

}  // namespace laptime::inline collect::inline python
