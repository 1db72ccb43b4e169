#include "collect/torch/torch_abi.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "base/shared_library.h"

namespace laptime::inline collect::torch {
namespace {

constexpr std::size_t kFarthestField = 512;
constexpr std::size_t kKnownInputs = 4;

template <typename Function>
Function* require(const SharedLibrary& library, const char* name) {
  if (auto* found = library.find<Function>(name)) return found;
  throw Error(Error::Kind::kSystem, std::string("this build of PyTorch does not export ") + name);
}

std::optional<std::size_t> find_offset(Address object, const auto& is_it) {
  for (std::size_t offset = kWord; offset < kFarthestField; offset += kWord) {
    if (const auto pair = read_own<std::array<Address, 2>>(object + offset);
        pair && is_it(offset, (*pair)[0], (*pair)[1]))
      return offset;
  }
  return std::nullopt;
}

bool holds(Address start, const std::vector<std::int64_t>& expected) {
  std::vector<std::int64_t> found(expected.size());
  return read_own_memory(start, found.data(), found.size() * sizeof(std::int64_t)) && found == expected;
}

// After the inputs come a map of keyword inputs and a vector of outputs, both empty here, and then that number. Only a
// backward pass would show it, but that starts threads and CUDA. So the map is recognised by its single bucket, which
// is its own last field. 0 if it is not there.
std::size_t find_forward_thread(Address call, std::size_t inputs) {
  constexpr std::size_t kMapWords = 7;
  constexpr std::size_t kVectorWords = 3;
  const std::size_t map = inputs + 2 * kWord;
  const auto words = read_own<std::array<Address, kMapWords + kVectorWords + 1>>(call + map);
  const bool is_as_expected = words && (*words)[0] == call + map + (kMapWords - 1) * kWord && (*words)[1] == 1 &&
                              std::all_of(words->begin() + kMapWords, words->end(), std::logical_not());
  return is_as_expected ? map + (kMapWords + kVectorWords) * kWord : 0;
}

}  // namespace

Abi::Abi(const std::string& library) {
  const SharedLibrary torch({library.c_str()});
  add_ = require<Handle(Callback)>(torch, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE");
  remove_ = require<void(Handle)>(torch, "_ZN2at14removeCallbackEm");
  name_ = require<const char*(const RecordFunction*)>(torch, "_ZNK2at14RecordFunction4nameEv");
  get_type_ = require<std::int32_t(const Value*, std::int32_t*)>(torch, "aoti_torch_get_dtype");
  thread_number_ = require<int()>(torch, "_ZN2at14get_thread_numEv");
  own_thread_ = require<std::uint64_t()>(torch, "_ZN2at14RecordFunction15currentThreadIdEv");
  undefined_tensor_ = address_of(require<char>(torch, "_ZN3c1019UndefinedTensorImpl10_singletonE"));
}

std::optional<Abi::Layout> Abi::find_layout(Address call, const KnownOperator& known) {
  std::array<Value, kKnownInputs> inputs{};
  const auto inputs_at = find_offset(call, [&](std::size_t offset, Address start, Address count) {
    return count == kKnownInputs && read_own_memory(start, inputs.data(), sizeof inputs) &&
           inputs[0].payload == known.tensor && read_own<std::int64_t>(call + offset - kWord) == known.sequence;
  });
  if (!inputs_at || !flag_of(inputs[2])) return std::nullopt;
  const auto rank_at = find_offset(known.tensor, [&](std::size_t offset, Address rank, Address outside) {
    return rank == known.sizes.size() &&
           holds(rank > kInlineSizes ? outside : known.tensor + offset + kWord, known.sizes);
  });
  std::array<Value, 2> elements{};
  const auto elements_at = find_offset(inputs[1].payload, [&](std::size_t /*offset*/, Address start, Address end) {
    return end - start == sizeof elements && read_own_memory(start, elements.data(), sizeof elements) &&
           std::ranges::equal(elements, known.dimensions, {},
                              [](const Value& one) { return static_cast<std::int64_t>(one.payload); });
  });
  if (!rank_at || !elements_at) return std::nullopt;
  return Layout{*inputs_at,    *rank_at,        *elements_at,  inputs[0].tag,
                inputs[1].tag, elements[0].tag, inputs[2].tag, find_forward_thread(call, *inputs_at)};
}

bool Abi::learn(const RecordFunction& call, const KnownOperator& known) {
  const std::optional<Layout> found = find_layout(address_of(&call), known);
  if (!found || (layout_.inputs != 0 && *found != layout_)) return false;
  layout_ = *found;
  return name_of_type(type_of(inputs_of(call)[0])) == "float";
}

std::span<const Value> Abi::elements_of(const Value& value) const {
  if (value.tag != layout_.list_tag) return {};
  return {field<const Value*>(value.payload, layout_.elements),
          field<const Value*>(value.payload, layout_.elements + kWord)};
}

void leave_profiler(const std::string& library) {
  require<void()>(SharedLibrary({library.c_str()}), "_ZN5torch8autograd8profiler28disableProfilerInChildThreadEv")();
}

std::string_view name_of_type(std::int32_t type) {
  // In the order of c10::ScalarType, which saved models depend on.
  constexpr auto kNames = std::to_array<std::string_view>({"unsigned char",
                                                           "signed char",
                                                           "short int",
                                                           "int",
                                                           "long int",
                                                           "c10::Half",
                                                           "float",
                                                           "double",
                                                           "c10::complex<c10::Half>",
                                                           "c10::complex<float>",
                                                           "c10::complex<double>",
                                                           "bool",
                                                           "c10::qint8",
                                                           "c10::quint8",
                                                           "c10::qint32",
                                                           "c10::BFloat16",
                                                           "c10::quint4x2",
                                                           "c10::quint2x4",
                                                           "c10::bits1x8",
                                                           "c10::bits2x4",
                                                           "c10::bits4x2",
                                                           "c10::bits8",
                                                           "c10::bits16",
                                                           "c10::Float8_e5m2",
                                                           "c10::Float8_e4m3fn",
                                                           "c10::Float8_e5m2fnuz",
                                                           "c10::Float8_e4m3fnuz"});
  return type >= 0 && type < std::ssize(kNames) ? kNames.at(static_cast<std::size_t>(type)) : "";
}

}  // namespace laptime::inline collect::torch
