#include "interpreter/module_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "interpreter/describe.h"
#include "interpreter/frames.h"

namespace laptime {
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

const PyObject* target_of(const PyObject* reference) {
  return reinterpret_cast<const PyWeakReference*>(reference)->wr_object;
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

// The reference tells a module from a dead one that had its address.
const std::string* ModuleNames::known(const PyObject* module) {
  const std::scoped_lock lock(mutex_);
  const auto found = modules_.find(module);
  return found != modules_.end() && target_of(found->second.reference) == module ? found->second.scope : nullptr;
}

const std::string* ModuleNames::of_this_thread() {
  const PyObject* innermost = nullptr;
  for_each_running_module([&](const PyObject* module) {
    innermost = module;
    return false;
  });
  if (innermost == nullptr) return nullptr;
  if (const std::string* scope = known(innermost)) return scope;
  const PyGILState_STATE state = PyGILState_Ensure();
  const std::string* scope = closed_ ? nullptr : learn();
  PyGILState_Release(state);
  return scope;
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
  const std::string* scope = nullptr;
  for (PyObject* module : running | std::views::reverse) {
    if (known(module) == nullptr) {
      // The outer one may have gained children since it was named.
      std::set<const PyObject*> seen;
      scope != nullptr ? name_tree(outer, *scope, seen, 0) : name_tree(module, name_model(module), seen, 0);
    }
    // One that its caller does not hold as a child has no name, and counts as the caller.
    if (known(module) == nullptr && scope != nullptr) remember(module, *scope);
    scope = known(module);
    outer = module;
  }
  return scope;
}

std::string ModuleNames::name_model(PyObject* model) {
  const std::string name = class_of(model);
  // A loss is often made anew in each step.
  int& count = models_[name];
  count = children_of(model) != nullptr ? std::min(count + 1, kMostModelsOfAClass) : 1;
  return count == 1 ? fmt::format("/:{}", name) : fmt::format("/:{} {}", name, count);
}

// In the order of named_modules(), which gives a shared module its first name.
// NOLINTNEXTLINE(misc-no-recursion): its depth is bounded
void ModuleNames::name_tree(PyObject* module, const std::string& scope, std::set<const PyObject*>& seen, int depth) {
  if (module == Py_None || depth > kDeepestModule || !seen.insert(module).second) return;
  remember(module, scope);
  PyObject* children = children_of(module);
  PyObject* name = nullptr;
  PyObject* child = nullptr;
  for (Py_ssize_t position = 0; children != nullptr && PyDict_Next(children, &position, &name, &child) != 0;)
    name_tree(child, fmt::format("{}.{}:{}", scope, text_of(name), class_of(child)), seen, depth + 1);
}

void ModuleNames::remember(PyObject* module, const std::string& scope) {
  PyObject* reference = PyWeakref_NewRef(module, nullptr);
  PyErr_Clear();
  if (reference == nullptr) return;
  const std::scoped_lock lock(mutex_);
  if (modules_.size() >= sweep_at_) {
    std::erase_if(modules_, [](const auto& entry) {
      const bool is_dead = target_of(entry.second.reference) != entry.first;
      if (is_dead) Py_DECREF(entry.second.reference);
      return is_dead;
    });
    sweep_at_ = std::max(sweep_at_, 2 * modules_.size());
  }
  Py_XDECREF(std::exchange(modules_[module], {reference, &*scopes_.insert(scope).first}).reference);
}

void ModuleNames::close() {
  closed_ = true;
  const std::scoped_lock lock(mutex_);
  for (const auto& [module, entry] : modules_) Py_DECREF(entry.reference);
  modules_.clear();
}

}  // namespace laptime
