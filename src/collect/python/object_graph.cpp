#include "collect/python/object_graph.h"

#include <algorithm>
#include <array>
#include <bit>
#include <deque>
#include <set>
#include <unordered_map>
#include <utility>

#include "collect/python/buffer_ranges.h"

namespace laptime::inline collect::inline python {
namespace {

struct PythonRaised : std::exception {};

Owned<> checked(PyObject* result) {
  if (result == nullptr) throw PythonRaised();
  return Owned<>(result);
}

Owned<> shared(PyObject* object) { return Owned<>(Py_NewRef(object)); }
std::uint64_t address_of(const void* pointer) { return std::bit_cast<std::uintptr_t>(pointer); }

// A label, a source's number with kSourceMark, or kStopMark.
using Mark = std::uint32_t;
constexpr Mark kSourceMark = 1U << 31, kStopMark = ~0U;

// Shadow memory: a mark for each 32 bytes of the pages that have any. No two objects of over 16 bytes begin in the
// same.
class Marks {
 public:
  Mark& operator[](const PyObject* object) {
    const std::uint64_t page = address_of(object) / kPageBytes;
    auto& [known, marks] = recent_[page % recent_.size()];
    if (known != page) std::tie(known, marks) = std::pair(page, &pages_[page]);
    return (*marks)[address_of(object) % kPageBytes / 32];
  }

 private:
  static constexpr std::size_t kPageBytes = 4096;
  using Page = std::array<Mark, kPageBytes / 32>;

  std::unordered_map<std::uint64_t, Page> pages_;
  std::vector<std::pair<std::uint64_t, Page*>> recent_{4096};
};

struct Kind {
  Owned<> type;    // so that its address stays its own
  Owned<> sizer;   // a `__sizeof__` of the standard library's C code
  Owned<> reader;  // of a library's buffers
  int group = -1;
  bool yields = false;  // to the library whose object holds it
  bool is_opaque = false;
};

// What an object has from its parent.
struct Inherited {
  Mark label = 0;  // that it had before this source
  std::uint16_t group = 0;
};

struct Task {
  enum class Step : std::uint8_t { kEnterSole, kEnterShared, kExpand, kSequence, kDictionary, kTextKeys, kIterator };

  Owned<> object;
  Py_ssize_t position = 0;
  Inherited from;
  Step step = Step::kExpand;
};

struct Source {
  Owned<> object;
  std::uint16_t group = 0;
  std::set<std::uint32_t> reached;
  std::int64_t viewed_bytes = 0;
  Owned<> items;  // if it stands only for those of its object
};

// The set of `source` and those of `rest`.
struct Label {
  Mark rest = 0;
  std::uint32_t source = 0;
  Mark extended = 0;  // the latest label whose rest this is
  std::int64_t bytes = 0;
};

Py_ssize_t length_of(PyObject* object) {
  if (PyList_CheckExact(object) || PyTuple_CheckExact(object)) return Py_SIZE(object);
  if (PyDict_CheckExact(object)) return PyDict_GET_SIZE(object);
  return PyAnySet_CheckExact(object) ? PySet_GET_SIZE(object) : 0;
}

class Walk {
 public:
  Walk(const WalkRequest& request, Census& census) : request_(&request), census_(&census) {}

  void run() {
    mark_stops();
    std::vector<std::vector<std::uint32_t>> starts;
    for (const auto& roots : request_->roots) {
      starts.emplace_back();
      for (PyObject* root : roots) {
        if (is_passed_over(root, learn(root)) || marks_[root] == kStopMark) continue;
        if (marks_[root] == 0) add_source(root, plain_group());
        starts.back().push_back(marks_[root] & ~kSourceMark);
      }
    }
    for (source_ = 0; source_ < sources_.size(); ++source_) {
      first_label_ = static_cast<Mark>(labels_.size());
      PyObject* object = sources_[source_].object.get();
      const Inherited from{0, sources_[source_].group};
      if (sources_[source_].items)
        stack_.push_back({std::move(sources_[source_].items), 0, from, Step::kIterator});
      else
        count(object, learn(object), from);
      while (!stack_.empty()) advance();
    }
    add_holdings(holders_of_sources(starts));
  }

 private:
  using Step = Task::Step;
  static constexpr Py_ssize_t kLongContainer = 16'384;
  static constexpr std::size_t kMostContainerSources = 256;

  std::uint16_t plain_group() const { return static_cast<std::uint16_t>(census_->groups.size() - 1); }

  void mark_stops() {
    for (const PyObject* stop : request_->stops) marks_[stop] = kStopMark;
    PyObject* modules = PyImport_GetModuleDict();
    marks_[modules] = kStopMark;
    PyObject* module = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(modules, &position, nullptr, &module) != 0;) {
      if (PyModule_Check(module)) marks_[PyModule_GetDict(module)] = kStopMark;
    }
  }

  void add_source(PyObject* object, std::uint16_t group) {
    marks_[object] = kSourceMark | static_cast<Mark>(sources_.size());
    sources_.push_back({shared(object), group});
  }

  const Kind* known_kind(PyObject* object) {
    PyTypeObject* type = Py_TYPE(object);
    const Kind*& recent = recent_kinds_[address_of(type) / 16 % recent_kinds_.size()];
    if (recent != nullptr && address_of(recent->type.get()) == address_of(type)) return recent;
    const auto found = kinds_.find(type);
    return recent = found == kinds_.end() ? nullptr : &found->second;
  }

  const Kind& learn(PyObject* object) {
    if (const Kind* known = known_kind(object)) return *known;
    PyTypeObject* type = Py_TYPE(object);
    Kind kind{checked(PyObject_Type(object))};
    const Owned<> answer = checked(PyObject_CallOneArg(request_->kind_of, kind.type.get()));
    PyObject* sizer = nullptr;
    PyObject* reader = nullptr;
    int yields = 0;
    int is_opaque = 0;
    if (PyArg_ParseTuple(answer.get(), "iOppO", &kind.group, &reader, &yields, &is_opaque, &sizer) == 0)
      throw PythonRaised();
    if (sizer != Py_None) kind.sizer = shared(sizer);
    if (reader != Py_None) kind.reader = shared(reader);
    kind.yields = yields != 0;
    kind.is_opaque = is_opaque != 0;
    return kinds_.emplace(type, std::move(kind)).first->second;
  }

  // What belongs to the interpreter or to a library: immortal objects, and all classes but the notebook's own.
  bool is_passed_over(PyObject* object, const Kind& kind) const {
    constexpr Py_ssize_t kImmortal = 900'000'000;
    const PyTypeObject* type = Py_TYPE(object);
    if (kind.is_opaque || Py_REFCNT(object) > kImmortal || object == Py_True || object == Py_False) return true;
    if (type->tp_basicsize <= 16 && type->tp_itemsize == 0 && (type->tp_flags & Py_TPFLAGS_HAVE_GC) == 0) return true;
    if (!PyType_Check(object)) return false;
    const auto* as_class = reinterpret_cast<PyTypeObject*>(object);
    if ((as_class->tp_flags & Py_TPFLAGS_HEAPTYPE) == 0) return true;
    PyObject* module = PyDict_GetItem(as_class->tp_dict, module_key_.get());
    return module == nullptr || !PyUnicode_Check(module) || PyUnicode_CompareWithASCIIString(module, "__main__") != 0;
  }

  // Runs no Python code, so tp_traverse may call it.
  void reach(PyObject* object, bool is_sole, Inherited from) {
    ++work_;
    if (const Kind* kind = known_kind(object))
      enter(object, *kind, is_sole, from);
    else
      stack_.push_back({shared(object), 0, from, is_sole ? Step::kEnterSole : Step::kEnterShared});
  }

  void enter(PyObject* object, const Kind& kind, bool is_sole, Inherited from) {
    if (is_passed_over(object, kind)) return;
    if (!is_sole) {
      Mark& mark = marks_[object];
      if (mark == 0 && length_of(object) >= kLongContainer && container_sources_++ < kMostContainerSources)
        add_source(object, from.group);
      if (mark >= kSourceMark && mark != kStopMark) sources_[source_].reached.insert(mark & ~kSourceMark);
      if (mark >= first_label_) return;
      from.label = std::exchange(mark, extended(mark));
    }
    count(object, kind, from);
  }

  Mark extended(Mark label) {
    if (labels_[label].extended < first_label_) {
      labels_[label].extended = static_cast<Mark>(labels_.size());
      labels_.push_back({label, source_});
    }
    return labels_[label].extended;
  }

  void count(PyObject* object, const Kind& kind, Inherited from) {
    if (kind.group >= 0 && (!kind.yields || from.group == plain_group()))
      from.group = static_cast<std::uint16_t>(kind.group);
    add_bytes(own_size(object, kind, from.group), from);
    if (from.label == 0) ++census_->objects;
    if (kind.reader || PyObject_IS_GC(object) != 0) stack_.push_back({shared(object), 0, from, Step::kExpand});
  }

  void add_bytes(std::int64_t bytes, Inherited from) {
    const Mark label = extended(from.label);
    labels_[label].bytes += bytes;
    if (from.label == 0)
      census_->groups[from.group].object_bytes += bytes;
    else
      labels_[from.label].bytes -= bytes;
  }

  // As the allocator sees it: with the headers before the object, and rounded to its classes of size.
  std::int64_t own_size(PyObject* object, const Kind& kind, std::uint16_t group) {
    PyTypeObject* type = Py_TYPE(object);
    std::int64_t size = type->tp_basicsize;
    // Arrays may view these, so their contents are a buffer.
    if (PyBytes_Check(object) && PyBytes_GET_SIZE(object) >= 1024) {
      add_buffer(0, address_of(PyBytes_AS_STRING(object)), PyBytes_GET_SIZE(object), PyBytes_GET_SIZE(object), group);
    } else if (kind.sizer) {
      const Owned<> answer(PyObject_CallOneArg(kind.sizer.get(), object));
      size = std::max<std::int64_t>(answer ? PyLong_AsLongLong(answer.get()) : 0, 0);
      if (size == 0) PyErr_Clear();
    }
    if (PyType_IS_GC(type)) size += 16;
    if (PyType_HasFeature(type, Py_TPFLAGS_MANAGED_DICT) != 0) size += 16;
    return (size + 15) / 16 * 16;
  }

  void add_buffer(std::uint16_t device, std::uint64_t start, std::int64_t size, std::int64_t viewed, int group) {
    if (start == 0 || size <= 0) return;
    sources_[source_].viewed_bytes += std::min(viewed, size);
    const BufferRange range{start, start + static_cast<std::uint64_t>(size), source_, device,
                            static_cast<std::uint16_t>(group)};
    // The rows of one array often follow each other.
    const auto key = [](const BufferRange& one) {
      return std::tie(one.start, one.end, one.source, one.device, one.group);
    };
    if (ranges_.empty() || key(ranges_.back()) != key(range)) ranges_.push_back(range);
  }

  void advance() {
    if (++work_ >= 65'536) {
      work_ = 0;
      if (PyErr_CheckSignals() != 0) throw PythonRaised();
    }
    Task task = std::move(stack_.back());
    stack_.pop_back();
    PyObject* object = task.object.get();
    switch (task.step) {
      case Step::kEnterSole:
      case Step::kEnterShared:
        enter(object, learn(object), task.step == Step::kEnterSole, task.from);
        break;
      case Step::kExpand:
        expand(std::move(task));
        break;
      case Step::kSequence:
        next_of_sequence(std::move(task));
        break;
      case Step::kDictionary:
      case Step::kTextKeys:
        next_of_dictionary(std::move(task));
        break;
      case Step::kIterator:
        if (const Owned<> item{PyIter_Next(object)}) {
          const Inherited from = stack_.emplace_back(std::move(task)).from;
          reach(item.get(), Py_REFCNT(item.get()) == 2, from);
        }
        if (PyErr_Occurred() != nullptr) throw PythonRaised();
        break;
    }
  }

  // A cursor goes back below the tasks that its items have added, unless it is at the end.
  void resume_later(Task task, std::size_t height) {
    stack_.insert(stack_.begin() + static_cast<std::ptrdiff_t>(height), std::move(task));
  }

  bool may_go_on(std::size_t height) const { return stack_.size() < height + 16 && work_ < 65'536; }

  void next_of_sequence(Task task) {
    PyObject* sequence = task.object.get();
    const std::size_t height = stack_.size();
    while (task.position < Py_SIZE(sequence) && may_go_on(height)) {
      PyObject* item = PySequence_Fast_ITEMS(sequence)[task.position++];
      if (item != nullptr) reach(item, Py_REFCNT(item) == 1, task.from);
    }
    if (task.position < Py_SIZE(sequence)) resume_later(std::move(task), height);
  }

  void next_of_dictionary(Task task) {
    const std::size_t height = stack_.size();
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    while (may_go_on(height)) {
      if (PyDict_Next(task.object.get(), &task.position, &key, &value) == 0) return;
      // The names of attributes belong to the class.
      const bool is_text = PyUnicode_CheckExact(key);
      const bool is_name = is_text && PyUnicode_CHECK_INTERNED(key) != 0;
      if (task.step == Step::kTextKeys) {
        if (is_text && !is_name) reach(key, false, task.from);
        continue;
      }
      if (!is_name) reach(key, Py_REFCNT(key) == 1, task.from);
      reach(value, Py_REFCNT(value) == 1, task.from);
    }
    resume_later(std::move(task), height);
  }

  void expand(Task task) {
    PyObject* object = task.object.get();
    if (PyList_CheckExact(object) || PyTuple_CheckExact(object)) {
      task.step = Step::kSequence;
      next_of_sequence(std::move(task));
    } else if (PyDict_CheckExact(object)) {
      task.step = Step::kDictionary;
      next_of_dictionary(std::move(task));
    } else {
      // tp_traverse leaves out a dictionary's keys if all are texts. So texts get marks here, in case it does not.
      if (PyDict_Check(object)) stack_.push_back({shared(object), 0, task.from, Step::kTextKeys});
      if (PyObject_IS_GC(object) != 0) traverse(object, task.from);
      if (const Kind& kind = learn(object); kind.reader) read(object, kind, task.from);
    }
  }

  void traverse(PyObject* object, Inherited from) {
    struct Visit {
      Walk* walk;
      Inherited from;
      bool marks_texts;
      std::int64_t references = 0;
    } visit{this, from, PyDict_Check(object) != 0};
    const visitproc on_reference = [](PyObject* child, void* argument) {
      auto& state = *static_cast<Visit*>(argument);
      ++state.references;
      try {
        state.walk->reach(child, Py_REFCNT(child) == 1 && !(state.marks_texts && PyUnicode_CheckExact(child)),
                          state.from);
        return 0;
      } catch (const std::bad_alloc&) {  // it must not pass through C
        return -1;
      }
    };
    PyTypeObject* type = Py_TYPE(object);
    if (type->tp_traverse != nullptr && type->tp_traverse(object, on_reference, &visit) != 0) throw std::bad_alloc();
    // An instance's values lie in an array that no `__sizeof__` counts.
    if (PyType_HasFeature(type, Py_TPFLAGS_MANAGED_DICT) != 0 && type->tp_basicsize <= 32)
      add_bytes((visit.references + 2) / 2 * 16, from);
  }

  void read(PyObject* object, const Kind& kind, Inherited from) {
    const Owned<> answer(PyObject_CallOneArg(kind.reader.get(), object));
    if (!answer) {
      if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw PythonRaised();
      PyErr_Clear();
      if (from.label == 0) ++census_->unread_objects;
      return;
    }
    PyObject* buffers = nullptr;
    PyObject* parts = nullptr;
    PyObject* items = nullptr;
    if (PyArg_ParseTuple(answer.get(), "O!O!O", &PyList_Type, &buffers, &PyList_Type, &parts, &items) == 0)
      throw PythonRaised();
    std::int64_t bytes = 0;
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(buffers); ++index) {
      const char* device = nullptr;
      unsigned long long start = 0;
      long long size = 0;
      long long viewed = 0;
      int group = -1;
      if (PyArg_ParseTuple(PyList_GET_ITEM(buffers, index), "sKLL|i", &device, &start, &size, &viewed, &group) == 0)
        throw PythonRaised();
      add_buffer(number_of_device(device), start, size, viewed, group < 0 ? from.group : group);
      bytes += size;
    }
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(parts); ++index) {
      PyObject* part = PyList_GET_ITEM(parts, index);
      // It may have been made for this answer, and another object must not take over its address and its mark.
      if (marks_[part] == 0) kept_.push_back(shared(part));
      reach(part, false, from);
    }
    if (items != Py_None) reach_items(object, items, bytes / std::int64_t{sizeof(void*)}, from);
  }

  // Those of a long array are a source of their own, so that they are walked once, however many views it has.
  void reach_items(PyObject* array, PyObject* items, std::int64_t count, Inherited from) {
    auto known = item_sources_.find(array);
    if (known == item_sources_.end() && count >= kLongContainer && item_sources_.size() < kMostContainerSources) {
      known = item_sources_.emplace(array, static_cast<std::uint32_t>(sources_.size())).first;
      sources_.push_back({.object = shared(array), .group = from.group, .items = shared(items)});
    }
    if (known != item_sources_.end())
      sources_[source_].reached.insert(known->second);
    else
      stack_.push_back({shared(items), 0, from, Step::kIterator});
  }

  std::uint16_t number_of_device(std::string_view name) {
    const auto number = static_cast<std::size_t>(std::ranges::find(devices_, name) - devices_.begin());
    if (number == devices_.size()) devices_.emplace_back(name);
    return static_cast<std::uint16_t>(number);
  }

  std::vector<std::vector<std::uint32_t>> holders_of_sources(const std::vector<std::vector<std::uint32_t>>& starts) {
    std::vector<std::vector<std::uint32_t>> holders(sources_.size());
    for (std::uint32_t holder = 0; holder < starts.size(); ++holder) {
      for (std::vector<std::uint32_t> open = starts[holder]; !open.empty();) {
        const std::uint32_t source = open.back();
        open.pop_back();
        if (!holders[source].empty() && holders[source].back() == holder) continue;
        holders[source].push_back(holder);
        census_->holders[holder].viewed_bytes += sources_[source].viewed_bytes;
        open.insert(open.end(), sources_[source].reached.begin(), sources_[source].reached.end());
      }
    }
    return holders;
  }

  void add_holdings(const std::vector<std::vector<std::uint32_t>>& holders_of) {
    const auto add = [&](const std::vector<std::uint32_t>& sources, std::uint16_t device,
                         std::optional<std::uint32_t> group, HeldBytes bytes) {
      std::set<std::uint32_t> holders;
      for (const std::uint32_t source : sources) holders.insert(holders_of[source].begin(), holders_of[source].end());
      census_->holdings.push_back({{holders.begin(), holders.end()}, devices_[device], group, bytes});
    };
    for (Mark label = 1; label < labels_.size(); ++label) {
      if (labels_[label].bytes <= 0) continue;
      std::vector<std::uint32_t> sources;
      for (Mark rest = label; rest != 0; rest = labels_[rest].rest) sources.push_back(labels_[rest].source);
      add(sources, 0, std::nullopt, {.resident = labels_[label].bytes});
    }
    for (const auto& [owners, bytes] : sweep_buffers(std::move(ranges_)))
      add(owners.sources, owners.device, owners.group, bytes);
  }

  const WalkRequest* request_;
  Census* census_;
  Owned<> module_key_ = checked(PyUnicode_InternFromString("__module__"));
  std::unordered_map<const PyTypeObject*, Kind> kinds_;
  std::array<const Kind*, 251> recent_kinds_{};
  Marks marks_;
  std::vector<Label> labels_{1};
  std::deque<Source> sources_;
  std::size_t container_sources_ = 0;
  std::unordered_map<const PyObject*, std::uint32_t> item_sources_;
  std::uint32_t source_ = 0;
  Mark first_label_ = 1;  // of this source: an object with this or a later one has been reached from it
  std::vector<Task> stack_;
  std::vector<Owned<>> kept_;
  std::vector<BufferRange> ranges_;
  std::vector<std::string> devices_{std::string(kHostDevice)};
  std::int64_t work_ = 0;  // since signals were last looked for
};

}  // namespace

bool walk_objects(const WalkRequest& request, Census& census) {
  try {
    Walk(request, census).run();
    return true;
  } catch (const PythonRaised&) {
    return false;
  }
}

}  // namespace laptime::inline collect::inline python
