// What a notebook's names keep alive at one moment. Each byte is in one holding, whichever number of names reach it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace laptime::inline format {

inline constexpr std::string_view kHostDevice = "cpu";

struct Holder {
  // After a failed allocation there are also the traceback before it, and the tensors that each layer has made.
  enum class Kind : std::uint8_t { kVariable, kOutput, kTraceback, kOlderTraceback, kLayer };

  Kind kind = Kind::kVariable;
  std::string name;
  std::string type;
  std::string shape;
  std::optional<std::int64_t> cell;
  std::int64_t viewed_bytes = 0;  // of its buffers, the part that its arrays show
};

struct HeldBytes {
  HeldBytes& operator+=(const HeldBytes& more) {
    resident += more.resident;
    untouched += more.untouched;
    mapped += more.mapped;
    return *this;
  }
  std::int64_t allocated() const { return resident + untouched; }
  std::int64_t all() const { return resident + untouched + mapped; }

  std::int64_t resident = 0;
  std::int64_t untouched = 0;
  std::int64_t mapped = 0;  // from files
};

struct MemoryGroup {
  std::string library;
  std::string part;             // such as "gradients"
  std::int64_t object_bytes{};  // of the Python objects that were first reached through this library's
};

// The memory that exactly these holders reach.
struct Holding {
  std::vector<std::uint32_t> holders;  // ascending
  std::string device;
  std::optional<std::uint32_t> group;  // of a buffer; Python's objects have none
  HeldBytes bytes;
};

struct Census {
  std::vector<Holder> holders;
  std::vector<MemoryGroup> groups;
  std::vector<Holding> holdings;
  std::int64_t objects = 0;
  std::int64_t unread_objects = 0;  // whose library would not name their buffers
};

}  // namespace laptime::inline format
