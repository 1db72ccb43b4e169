#include "collect/python/module_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "collect/python/describe.h"
#include "collect/python/frames.h"

namespace laptime::inline collect::inline python {
namespace {

constexpr int kDeepestModule = 64;
// A sweep over many models sums those past this up.
constexpr int kMostModelsOfAClass = 20;

template <typename Field = Address>
Field load(Address from) {
  return *std::bit_cast<const Field*>(from);
}

// Null unless it has any.
PyObject* children_of(PyObject* module) {
  PyObject* children = own_attribute(module, "_modules");
  return children != nullptr && PyDict_Check(children) && PyDict_Size(children) > 0 ? children : nullptr;
}

std::string class_of(PyObject* module) {
  std::string name = Py_TYPE(module)->tp_name;
  std::erase_if(name, [](char c) { return c == '.' || c == ':'; });
  return name;
}

// PyTorch catches what a callback throws, so the GIL must not stay with it.
class GilForLearning {
 public:
  GilForLearning() = default;
  GilForLearning(const GilForLearning&) = delete;
  GilForLearning& operator=(const GilForLearning&) = delete;
  ~GilForLearning() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = PyGILState_Ensure();
};

using Named = std::unordered_map<PyObject*, std::string>;

// In the order of named_modules(), which gives a shared module its first name.
// NOLINTNEXTLINE(misc-no-recursion): its depth is bounded
void list_tree(PyObject* module, const std::string& scope, Named& named, int depth) {
  if (module == Py_None || depth > kDeepestModule || !named.try_emplace(module, scope).second) return;
  PyObject* children = children_of(module);
  PyObject* name = nullptr;
  PyObject* child = nullptr;
  for (Py_ssize_t position = 0; children != nullptr && PyDict_Next(children, &position, &name, &child) != 0;)
    list_tree(child, fmt::format("{}.{}:{}", scope, text_of(name), class_of(child)), named, depth + 1);
}

}  // namespace

// The thread is in a call to C, so its frames are whole, and they keep the modules alive.
void ModuleNames::for_each_running_module(const auto& visit) const {
  const Address thread = address_of(PyGILState_GetThisThreadState());
  if (thread == 0) return;
  const frames::Layout& layout = frames::kLayout;
  for (Address frame = frames::innermost(thread, load<>); frame != 0; frame = load(frame + layout.previous)) {
    if (frames::untagged(load(frame + layout.code)) != address_of(call())) continue;
    auto* module = std::bit_cast<PyObject*>(frames::untagged(load(frame + layout.first_local)));
    if (module != nullptr && !visit(module)) return;
  }
}

std::optional<ModuleNames::Entry> ModuleNames::find(const PyObject* module) {
  const std::scoped_lock lock(mutex_);
  const auto found = modules_.find(module);
  if (found == modules_.end() || !found->second.module.lives() || !found->second.model.lives()) return std::nullopt;
  return found->second;
}

const std::string* ModuleNames::known(const PyObject* module) { return find(module).value_or(Entry()).scope; }

const std::string* ModuleNames::of_this_thread() {
  bool is_new = false;
  const std::string* scope = nullptr;
  for_each_running_module([&](const PyObject* module) {
    const std::optional<Entry> entry = find(module);
    is_new = !entry;
    if (entry) scope = entry->scope;
    return entry && entry->is_unnamed;
  });
  if (!is_new) return scope;
  const GilForLearning held;
  return closed_ ? nullptr : learn();
}

// No Python code runs here, so torch.compile sees nothing of it.
const std::string* ModuleNames::learn() {
  const Undisturbed undisturbed;
  std::vector<PyObject*> running;
  for_each_running_module([&](PyObject* module) {
    running.push_back(module);
    return true;
  });
  PyObject* outer = nullptr;
  std::optional<Entry> around;
  for (PyObject* module : running | std::views::reverse) {
    if (!find(module) && !around) name_tree(module, name_model(module), module);
    // The outer one may have gained children since it was named.
    if (!find(module) && around) name_tree(outer, *around->scope, around->model.address);
    // One that its caller does not hold as a child has no name, and counts as the caller.
    if (!find(module) && around) remember(module, *around->scope, around->model.address, /*is_unnamed=*/true);
    if (const std::optional<Entry> own = find(module); around && own && own->is_unnamed) continue;
    around = find(module);
    outer = module;
  }
  return around.value_or(Entry()).scope;
}

std::string ModuleNames::name_model(PyObject* model) {
  const std::string name = class_of(model);
  // A loss is often made anew in each step.
  int& count = models_[name];
  count = children_of(model) != nullptr ? std::min(count + 1, kMostModelsOfAClass) : 1;
  return count == 1 ? fmt::format("/:{}", name) : fmt::format("/:{} {}", name, count);
}

// A module keeps the name that it has in another model, as when a slice of that is called, unless that model has turned
// out to be a part of this one.
void ModuleNames::name_tree(PyObject* top, const std::string& scope, PyObject* model) {
  Named named;
  list_tree(top, scope, named, 0);
  for (const auto& [module, its_scope] : named) {
    const std::optional<Entry> before = find(module);
    if (!before || before->is_unnamed || (before->model.address != model && named.contains(before->model.address)))
      remember(module, its_scope, model);
  }
}

void ModuleNames::release(const Entry& entry) {
  Py_XDECREF(entry.module.reference);
  Py_XDECREF(entry.model.reference);
}

void ModuleNames::remember(PyObject* module, const std::string& scope, PyObject* model, bool is_unnamed) {
  for (std::atomic<Address>& one : unnamed_) {
    if (one == address_of(module)) one = 0;
  }
  if (is_unnamed) unnamed_[next_unnamed_++ % unnamed_.size()] = address_of(module);
  const auto weaken = [](PyObject* object) {
    const WeakModule weak{object, PyWeakref_NewRef(object, nullptr)};
    PyErr_Clear();
    return weak;
  };
  Entry entry{weaken(module), weaken(model), &*scopes_.insert(scope).first, is_unnamed};
  const std::scoped_lock lock(mutex_);
  if (modules_.size() >= sweep_at_) {
    std::erase_if(modules_, [](const auto& known) {
      const bool is_dead = !known.second.module.lives();
      if (is_dead) release(known.second);
      return is_dead;
    });
    sweep_at_ = std::max(sweep_at_, 2 * modules_.size());
  }
  if (entry.module.reference != nullptr && entry.model.reference != nullptr) std::swap(modules_[module], entry);
  release(entry);
}

void ModuleNames::close() {
  closed_ = true;
  const std::scoped_lock lock(mutex_);
  for (const auto& [module, entry] : modules_) release(entry);
  modules_.clear();
}

}  // namespace laptime::inline collect::inline python
