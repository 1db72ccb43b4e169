#include "sensors/nvidia_selection.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace laptime {
namespace {

struct Board {
  NvidiaDevice whole;
  std::vector<NvidiaDevice> usable;
};

NvidiaDevice describe(Nvml& nvml, nvmlDevice_t handle, nvmlDevice_t board) {
  std::array<char, NVML_DEVICE_NAME_V2_BUFFER_SIZE> name{};
  std::array<char, NVML_DEVICE_UUID_V2_BUFFER_SIZE> uuid{};
  nvml.ok(nvml.name, handle, name.data(), static_cast<unsigned>(name.size()));
  nvml.ok(nvml.uuid, handle, uuid.data(), static_cast<unsigned>(uuid.size()));
  return {handle, board, name.front() != '\0' ? name.data() : "NVIDIA GPU", uuid.data()};
}

Board describe_board(Nvml& nvml, nvmlDevice_t whole) {
  Board board{describe(nvml, whole, whole), {}};
  unsigned mode = NVML_DEVICE_MIG_DISABLE;
  unsigned pending = 0;
  unsigned slices = 0;
  if (nvml.mig_mode(whole, &mode, &pending) == NVML_SUCCESS && mode == NVML_DEVICE_MIG_ENABLE) {
    nvml.ok(nvml.most_slices, whole, &slices);
  }
  for (unsigned index = 0; index < slices; ++index) {
    nvmlDevice_t slice = nullptr;
    if (nvml.slice_by_index(whole, index, &slice) == NVML_SUCCESS) board.usable.push_back(describe(nvml, slice, whole));
  }
  if (board.usable.empty()) board.usable = {board.whole};
  return board;
}

std::vector<Board> list_boards(Nvml& nvml) {
  std::vector<Board> boards;
  unsigned count = 0;
  nvml.ok(nvml.count, &count);
  for (unsigned index = 0; index < count; ++index) {
    nvmlDevice_t handle = nullptr;
    const nvmlReturn_t result = nvml.by_index(index, &handle);
    // Another job's GPU: CUDA neither shows nor numbers it.
    if (result == NVML_ERROR_NO_PERMISSION) continue;
    if (nvml.accept(nvml.by_index.name, result)) boards.push_back(describe_board(nvml, handle));
  }
  return boards;
}

// The spelling before driver 470.
std::string old_slice_name(Nvml& nvml, const Board& board, const NvidiaDevice& slice) {
  unsigned gpu_instance = 0;
  unsigned compute_instance = 0;
  nvml.gpu_instance(slice.handle, &gpu_instance);
  nvml.compute_instance(slice.handle, &compute_instance);
  return fmt::format("MIG-{}/{}/{}", board.whole.uuid, gpu_instance, compute_instance);
}

// An entry is an index, or enough of a UUID to tell which is meant.
std::vector<NvidiaDevice> resolve(Nvml& nvml, const std::vector<Board>& boards, std::string_view entry) {
  if (const auto index = parse_integer(entry)) {
    return *index >= 0 && *index < std::ssize(boards) ? boards[static_cast<std::size_t>(*index)].usable
                                                      : std::vector<NvidiaDevice>{};
  }
  std::vector<std::vector<NvidiaDevice>> matches;
  for (const Board& board : boards) {
    if (entry.starts_with("GPU-") && board.whole.uuid.starts_with(entry)) matches.push_back(board.usable);
    for (const NvidiaDevice& slice : board.usable) {
      if (!slice.is_slice() || !entry.starts_with("MIG-")) continue;
      if (slice.uuid.starts_with(entry) || old_slice_name(nvml, board, slice) == entry) matches.push_back({slice});
    }
  }
  return matches.size() == 1 ? matches.front() : std::vector<NvidiaDevice>{};
}

void warn_if_order_is_unsure(Nvml& nvml, const std::vector<Board>& boards, std::string_view visible) {
  const bool mixed = std::ranges::any_of(boards, [&](const Board& b) { return b.whole.name != boards[0].whole.name; });
  if (mixed && parse_integer(take_until(visible, ',')) && environment("CUDA_DEVICE_ORDER") != "PCI_BUS_ID") {
    nvml.inventory().fault(kNvidiaTopic,
                           "the GPUs differ, so CUDA may number them otherwise than nvidia-smi and laptime",
                           "set CUDA_DEVICE_ORDER=PCI_BUS_ID, or give UUIDs in CUDA_VISIBLE_DEVICES");
  }
}

}  // namespace

std::vector<NvidiaDevice> visible_nvidia_devices(Nvml& nvml) {
  const std::vector<Board> boards = list_boards(nvml);
  std::vector<NvidiaDevice> devices;
  const auto visible = environment("CUDA_VISIBLE_DEVICES");
  if (!visible) {
    for (const Board& board : boards) devices.insert(devices.end(), board.usable.begin(), board.usable.end());
    return devices;
  }
  for (const std::string_view entry : split(*visible, ',')) {
    const std::vector<NvidiaDevice> named = resolve(nvml, boards, trim(entry));
    // CUDA, too, stops at the first entry that names nothing.
    if (named.empty()) break;
    for (const NvidiaDevice& device : named) {
      if (std::ranges::count(devices, device.handle, &NvidiaDevice::handle) == 0) devices.push_back(device);
    }
  }
  if (!devices.empty()) warn_if_order_is_unsure(nvml, boards, *visible);
  return devices;
}

}  // namespace laptime
