// Finds the torch.nn.Module that a thread is in by looking at its Python frames. So the model needs no hook, which
// would cost time at each layer and make torch.compile give up.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "collect/python/python.h"

namespace laptime::inline collect::inline python {

class ModuleNames {
 public:
  // `call` is the code that every call of a module runs, with the module as its first argument. It must last for good.
  void set_call(const PyObject* call) { call_ = call; }
  const PyObject* call() const { return call_; }

  // As a span's scope, or null outside all modules. Takes the GIL only when it meets a module for the first time.
  const std::string* of_this_thread();
  // It does not touch the module, which may be gone.
  const std::string* known(const PyObject* module);
  // Whether it was last seen in a model that does not hold it as a child, and so counts as whichever module calls it.
  // Safe in a signal handler.
  bool is_unnamed(std::uintptr_t module) const {
    return std::ranges::any_of(unnamed_,
                               [&](const auto& one) { return one.load(std::memory_order_relaxed) == module; });
  }
  // Needs the GIL. It learns nothing after this.
  void close();

 private:
  // It tells a module from a dead one that had its address.
  struct WeakModule {
    PyObject* address = nullptr;
    PyObject* reference = nullptr;  // ours

    bool lives() const { return reinterpret_cast<const PyWeakReference*>(reference)->wr_object == address; }
  };
  struct Entry {
    WeakModule module;
    WeakModule model;
    const std::string* scope = nullptr;
    bool is_unnamed = false;
  };

  // Innermost first.
  void for_each_running_module(const auto& visit) const;
  const std::string* learn();
  std::string name_model(PyObject* model);
  std::optional<Entry> find(const PyObject* module);
  void name_tree(PyObject* top, const std::string& scope, PyObject* model);
  void remember(PyObject* module, const std::string& scope, PyObject* model, bool is_unnamed = false);
  static void release(const Entry& entry);

  std::atomic<const PyObject*> call_ = nullptr;
  std::array<std::atomic<std::uintptr_t>, 16> unnamed_{};  // the latest
  std::mutex mutex_;
  std::unordered_map<const PyObject*, Entry> modules_;
  // The rest is guarded by the GIL.
  std::set<std::string> scopes_;
  std::unordered_map<std::string, int> models_;  // how many of each class
  std::size_t sweep_at_ = 1024;
  std::size_t next_unnamed_ = 0;
  bool closed_ = false;
};

}  // namespace laptime::inline collect::inline python
