// PyTorch's operator callbacks, without its headers. This is private ABI: the functions are found by their mangled
// names, and the offsets of fields by scanning an operator whose inputs are known.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "collect/sampler/own_memory.h"

namespace laptime::inline collect::torch {

inline constexpr std::size_t kWord = sizeof(Address);
// A tensor holds so many sizes itself, and else a pointer to them.
inline constexpr std::size_t kInlineSizes = 5;

struct RecordFunction;

// As at::ObserverContext, which PyTorch deletes.
struct Context {
  Context() = default;
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  virtual ~Context() = default;
};

// As at::RecordScope.
enum class Scope : std::uint8_t { kOperator = 0, kBackward = 1, kScript = 2, kUser = 7 };

// As at::RecordFunctionCallback.
struct Callback {
  std::unique_ptr<Context> (*start)(const RecordFunction&) = nullptr;
  void (*end)(const RecordFunction&, Context*) = nullptr;
  double sampling_probability = 1;
  std::array<bool, 10> scopes{};
  bool needs_inputs = false;
  bool needs_outputs = false;
  bool needs_ids = false;

  Callback& in(Scope scope) {
    scopes.at(static_cast<std::size_t>(scope)) = true;
    return *this;
  }
};
static_assert(sizeof(Callback) == 40);

// As c10::IValue.
struct Value {
  Address payload;
  std::uint32_t tag;
};

// The operator that `Abi::learn` expects: aten::sum of a tensor over two dimensions, which it keeps.
struct KnownOperator {
  Address tensor = 0;
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> dimensions;
  std::int64_t sequence = 0;
};

class Abi {
 public:
  using Handle = std::uint64_t;

  // `library` is the loaded libtorch_cpu.so. Throws if it lacks a function.
  explicit Abi(const std::string& library);

  Handle add(const Callback& callback) const { return add_(callback); }
  void remove(Handle handle) const { remove_(handle); }

  // The first time finds the places, and later times check them. False if anything is not as expected.
  bool learn(const RecordFunction& call, const KnownOperator& known);

  // Whether the calling thread does a share of the loop of another thread's operator.
  bool is_helping() const { return thread_number_() != 0; }
  const char* name_of(const RecordFunction& call) const { return name_(&call); }
  // Negative if it has none.
  std::int64_t sequence_of(const RecordFunction& call) const {
    return field<std::int64_t>(address_of(&call), layout_.inputs - kWord);
  }
  // PyTorch's numbers for the calling thread, and for the one that ran a backward operator's forward one. Both are 0
  // if the second can't be read.
  std::uint64_t own_thread() const { return layout_.forward_thread != 0 ? own_thread_() : 0; }
  std::uint64_t forward_thread_of(const RecordFunction& call) const {
    return layout_.forward_thread != 0 ? field<std::uint64_t>(address_of(&call), layout_.forward_thread) : 0;
  }
  std::span<const Value> inputs_of(const RecordFunction& call) const {
    return {field<const Value*>(address_of(&call), layout_.inputs),
            field<std::size_t>(address_of(&call), layout_.inputs + kWord)};
  }

  bool is_tensor(const Value& value) const { return value.tag == layout_.tensor_tag && is_defined(value); }
  // Not through PyTorch, which throws for nested and symbolic tensors, and may call Python.
  std::span<const std::int64_t> sizes_of(const Value& tensor) const {
    const auto rank = field<std::size_t>(tensor.payload, layout_.rank);
    const Address inside = tensor.payload + layout_.rank + kWord;
    return {rank > kInlineSizes ? field<const std::int64_t*>(inside, 0) : std::bit_cast<const std::int64_t*>(inside),
            rank};
  }
  std::int32_t type_of(const Value& tensor) const {
    std::int32_t type = -1;
    get_type_(&tensor, &type);
    return type;
  }
  bool is_integer(const Value& value) const { return value.tag == layout_.integer_tag; }
  bool is_flag(const Value& value) const { return value.tag == layout_.flag_tag; }
  static bool flag_of(const Value& value) { return (value.payload & 0xFF) != 0; }
  // Empty for anything but a list.
  std::span<const Value> elements_of(const Value& value) const;

 private:
  struct Layout {
    // In bytes.
    std::size_t inputs = 0;
    std::size_t rank = 0;
    std::size_t elements = 0;
    std::uint32_t tensor_tag = 0;
    std::uint32_t list_tag = 0;
    std::uint32_t integer_tag = 0;
    std::uint32_t flag_tag = 0;
    std::size_t forward_thread = 0;

    bool operator==(const Layout&) const = default;
  };

  template <typename Field>
  static Field field(Address object, std::size_t offset) {
    Field value;
    std::memcpy(static_cast<void*>(&value), std::bit_cast<const char*>(object) + offset, sizeof(Field));
    return value;
  }

  static std::optional<Layout> find_layout(Address call, const KnownOperator& known);
  bool is_defined(const Value& tensor) const { return tensor.payload != undefined_tensor_; }

  Handle (*add_)(Callback);
  void (*remove_)(Handle);
  const char* (*name_)(const RecordFunction*);
  std::int32_t (*get_type_)(const Value*, std::int32_t*);
  int (*thread_number_)();
  std::uint64_t (*own_thread_)();
  Address undefined_tensor_;
  Layout layout_;
};

// Takes the calling thread out of the running torch.profiler, and touches no GPU: for a forked child. Throws if it
// is in none, or `library` lacks the function.
void leave_profiler(const std::string& library);

// As torch.profiler spells it. Empty for one that we don't know.
std::string_view name_of_type(std::int32_t type);

}  // namespace laptime::inline collect::torch
