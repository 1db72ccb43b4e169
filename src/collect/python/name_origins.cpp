#include "collect/python/name_origins.h"

#include <unordered_map>

namespace laptime::inline collect::inline python {

void NameOrigins::note(PyObject* names, std::optional<std::int64_t> cell) {
  // A dictionary keeps its order, so the two are compared side by side up to the first name that was deleted.
  std::unordered_map<Py_hash_t, Binding> moved;
  std::size_t index = 0;
  PyObject* name = nullptr;
  PyObject* object = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(names, &position, &name, &object) != 0; ++index) {
    const Py_hash_t hash = PyUnicode_CheckExact(name) ? PyObject_Hash(name) : 0;
    if (index < bindings_.size() && bindings_[index].name != hash) {
      for (std::size_t later = index; later < bindings_.size(); ++later)
        moved.emplace(bindings_[later].name, bindings_[later]);
      bindings_.resize(index);
    }
    if (index == bindings_.size()) bindings_.push_back(moved[hash]);
    if (bindings_[index].object != object) bindings_[index] = {hash, object, cell};
  }
  bindings_.resize(index);
}

std::vector<std::optional<std::int64_t>> NameOrigins::cells() const {
  std::vector<std::optional<std::int64_t>> cells;
  cells.reserve(bindings_.size());
  for (const Binding& binding : bindings_) cells.push_back(binding.cell);
  return cells;
}

}  // namespace laptime::inline collect::inline python
