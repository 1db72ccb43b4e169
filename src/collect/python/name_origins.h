// Notes after which cell each name of a namespace was first seen with its present object. It keeps only hashes and
// addresses: even a weak reference would make `ndarray.resize` and `torch.utils.swap_tensors` fail.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "collect/python/python.h"

namespace laptime::inline collect::inline python {

class NameOrigins {
 public:
  void note(PyObject* names, std::optional<std::int64_t> cell);
  // In the order of the dictionary at the last `note`.
  std::vector<std::optional<std::int64_t>> cells() const;

 private:
  struct Binding {
    Py_hash_t name = 0;
    const void* object = nullptr;
    std::optional<std::int64_t> cell;
  };

  std::vector<Binding> bindings_;
};

}  // namespace laptime::inline collect::inline python
