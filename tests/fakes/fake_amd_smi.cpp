// AMD SMI for tests: one socket with two partitions of the card at 0000:03:00.0. FAKE_AMD_SMI_COUNT is its energy
// counter; without it the library doesn't start. AMD's header is in no package, so the signatures are spelled here.
#include <cstdint>

#include "base/text.h"

namespace {

constexpr int kSuccess = 0;
constexpr int kNotSupported = 2;

int socket = 0;
int first_partition = 0;
int second_partition = 0;

}  // namespace

extern "C" {

int amdsmi_init(std::uint64_t flags) {
  return flags == 2 && laptime::environment("FAKE_AMD_SMI_COUNT") ? kSuccess : kNotSupported;
}

int amdsmi_get_socket_handles(std::uint32_t* count, void** handles) {
  *count = 1;
  if (handles != nullptr) handles[0] = &socket;
  return kSuccess;
}

int amdsmi_get_processor_handles(void* /*socket*/, std::uint32_t* count, void** handles) {
  *count = 2;
  if (handles == nullptr) return kSuccess;
  handles[0] = &first_partition;
  handles[1] = &second_partition;
  return kSuccess;
}

// NOLINTBEGIN(readability-non-const-parameter): AMD's own types
int amdsmi_get_gpu_bdf_id(void* processor, std::uint64_t* id) {
  *id = (processor == &second_partition ? 1U << 28 : 0) | 3U << 8;
  return kSuccess;
}

int amdsmi_get_energy_count(void* processor, std::uint64_t* count, float* microjoules_each, std::uint64_t* time) {
  const auto value = laptime::environment_integer("FAKE_AMD_SMI_COUNT");
  if (!value || processor != &first_partition) return kNotSupported;
  *count = static_cast<std::uint64_t>(*value);
  *microjoules_each = 15.25F;
  *time = 0;
  return kSuccess;
}
// NOLINTEND(readability-non-const-parameter)
}
