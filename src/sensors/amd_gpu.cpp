#include "sensors/amd_gpu.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>

#include "base/file.h"
#include "base/text.h"
#include "sensors/amd_smi.h"

namespace laptime {
namespace {

constexpr const char* kAmdTopic = "AMD GPUs";
constexpr std::string_view kMi300aPciId = "1002:74A0";

struct Card {
  std::string folder;  // of the PCI device, with a slash at the end
  std::string pci_address;
  std::string pci_id;
  std::string unique_id;
};

std::string uevent_value(std::string_view uevent, std::string_view key) {
  for (std::string_view line : split(uevent, '\n')) {
    if (take_until(line, '=') == key) return std::string(line);
  }
  return "";
}

Reading divided(Reading value, std::int64_t divisor) { return value ? Reading(*value / divisor) : std::nullopt; }
Reading plus(Reading a, Reading b) { return a ? Reading(*a + b.value_or(0)) : b; }

// gpu_metrics starts with its size in two bytes, then its format and revision. Formats 2 and 3 are those of APUs.
bool is_apu_metrics(std::string_view metrics) { return metrics.size() > 4 && (metrics[2] == 2 || metrics[2] == 3); }

// Only the MI300 revisions, in which the unit is 2^-16 J.
Reading metrics_energy_uj(std::string_view metrics) {
  static const std::map<char, std::size_t> offsets{{4, 24}, {5, 88}, {6, 16}};
  const auto offset = metrics.size() > 4 && metrics[2] == 1 ? offsets.find(metrics[3]) : offsets.end();
  std::uint64_t count = 0;
  if (offset == offsets.end() || metrics.size() < offset->second + sizeof count) return std::nullopt;
  std::memcpy(&count, &metrics[offset->second], sizeof count);
  if (count == UINT64_MAX) return std::nullopt;
  return static_cast<std::int64_t>(static_cast<double>(count) * 1e6 / 65536);
}

class AmdGpu : public Gpu {
 public:
  AmdGpu(const Card& card, std::shared_ptr<AmdSmi> smi) : card_(card), smi_(std::move(smi)) {
    const auto chips = list_folder(card.folder + "hwmon");
    hwmon_ = fmt::format("hwmon/{}/", chips.empty() ? "" : chips.front());
    const std::string_view metrics = file("gpu_metrics").read().value_or("");
    // An integrated GPU keeps most of its data in system memory, which the driver calls GTT.
    uses_system_memory_ = is_apu_metrics(metrics);
    metrics_have_energy_ = metrics_energy_uj(metrics).has_value();
    const bool apu = uses_system_memory_ || card.pci_id == kMi300aPciId;
    const std::string product = read_line(card.folder + "product_name").value_or("");
    info_ = {.vendor = "AMD",
             .name = product.empty() ? fmt::format("AMD {} {}", apu ? "APU" : "GPU", card.pci_id) : product,
             .id = card.pci_address,
             .memory_bytes = memory("total"),
             .power_limit_mw = divided(number(hwmon_ + "power1_cap"), 1000),
             .includes_cpu = apu};
  }

  GpuInfo info() const override { return info_; }

  GpuReading read(const std::set<pid_t>& /*program*/) override {
    GpuReading reading{.memory_bytes = memory("used")};
    // With some kernels, the other files would wake a laptop's sleeping GPU.
    if (trim(file("power/runtime_status").read().value_or("")) == "suspended") return reading;
    reading.busy_percent = number("gpu_busy_percent");
    reading.memory_busy_percent = number("mem_busy_percent");
    reading.power_mw = divided(first_of("power1_average", "power1_input"), 1000);
    reading.clock_mhz = divided(number(hwmon_ + "freq1_input"), 1'000'000);
    reading.memory_clock_mhz = divided(number(hwmon_ + "freq2_input"), 1'000'000);
    reading.temperature_c = divided(first_of("temp1_input", "temp2_input"), 1000);
    if (metrics_have_energy_) {
      reading.energy_uj = metrics_energy_uj(file("gpu_metrics").read().value_or(""));
    } else if (smi_) {
      reading.energy_uj = smi_->energy_uj(card_.pci_address);
    }
    return reading;
  }

 private:
  PolledFile& file(const std::string& name) { return files_.try_emplace(name, card_.folder + name).first->second; }
  Reading number(const std::string& name) { return file(name).read_count(); }

  Reading first_of(const char* sensor, const char* other) {
    const Reading value = number(hwmon_ + sensor);
    return value ? value : number(hwmon_ + other);
  }

  Reading memory(const std::string& figure) {
    return plus(number("mem_info_vram_" + figure),
                uses_system_memory_ ? number("mem_info_gtt_" + figure) : std::nullopt);
  }

  Card card_;
  std::shared_ptr<AmdSmi> smi_;
  std::string hwmon_;
  std::map<std::string, PolledFile> files_;
  GpuInfo info_;
  bool uses_system_memory_ = false;
  bool metrics_have_energy_ = false;
};

// /sys shows all cards, but a job's device cgroup lets it open only its own.
bool belongs_to_another_job(const SystemRoot& root, const Card& card) {
  return std::ranges::any_of(list_folder(card.folder + "drm"), [&](const std::string& node) {
    return node.starts_with("renderD") && !FileDescriptor::open(root.dev("dri/" + node), O_RDWR) &&
           (errno == EPERM || errno == ENOENT);
  });
}

// In the driver's order, which is ROCm's. Partitions are platform devices and don't pass.
std::vector<Card> list_cards(const SystemRoot& root) {
  std::map<std::int64_t, Card> numbered;
  for (const std::string& name : list_folder(root.sys("class/drm"))) {
    const auto number = name.starts_with("card") ? parse_integer(name.substr(4)) : std::nullopt;
    const std::string folder = root.sys(fmt::format("class/drm/{}/device/", name));
    const std::string uevent = number ? read_text(folder + "uevent").value_or("") : "";
    if (!number || uevent_value(uevent, "DRIVER") != "amdgpu") continue;
    numbered[*number] = {folder, uevent_value(uevent, "PCI_SLOT_NAME"), uevent_value(uevent, "PCI_ID"),
                         read_line(folder + "unique_id").value_or("")};
  }
  std::vector<Card> cards;
  for (const auto& [number, card] : numbered) {
    const bool repeated = std::ranges::count(cards, card.pci_address, &Card::pci_address) > 0;
    if (!repeated && !belongs_to_another_job(root, card)) cards.push_back(card);
  }
  return cards;
}

// An entry is an index or "GPU-" and a unique id. The list ends at the first that names nothing.
std::vector<Card> select(const std::vector<Card>& cards, const std::optional<std::string>& visible) {
  if (!visible) return cards;
  std::vector<Card> selected;
  for (const std::string_view entry : split(*visible, ',')) {
    auto found = std::ranges::find_if(cards, [&](const Card& card) { return "GPU-" + card.unique_id == trim(entry); });
    if (const auto index = parse_integer(entry); index && *index >= 0 && *index < std::ssize(cards)) {
      found = cards.begin() + *index;
    }
    if (found == cards.end()) break;
    if (std::ranges::count(selected, found->pci_address, &Card::pci_address) == 0) selected.push_back(*found);
  }
  return selected;
}

}  // namespace

Gpus find_amd_gpus(const SystemRoot& root, Inventory& inventory) {
  const std::vector<Card> present = list_cards(root);
  // HIP numbers what ROCr leaves, and falls back on CUDA's variable.
  const auto for_hip = environment("HIP_VISIBLE_DEVICES");
  const std::vector<Card> cards = select(select(present, environment("ROCR_VISIBLE_DEVICES")),
                                         for_hip ? for_hip : environment("CUDA_VISIBLE_DEVICES"));
  if (present.empty()) {
    inventory.missing(kAmdTopic, "/sys/class/drm shows no amdgpu card that this job may use",
                      "if there is such a GPU, request it for the job, or pass /dev/dri to the container");
  } else if (cards.empty()) {
    inventory.missing(kAmdTopic, "ROCR_, HIP_ or CUDA_VISIBLE_DEVICES hides all cards", "unset it, or name a card");
  }
  const std::shared_ptr<AmdSmi> smi = cards.empty() ? nullptr : AmdSmi::load();
  Gpus gpus;
  for (const Card& card : cards) {
    Gpu& gpu = *gpus.emplace_back(std::make_unique<AmdGpu>(card, smi));
    inventory.available(kAmdTopic, fmt::format("{} at {}, with energy from {}", gpu.info().name, card.pci_address,
                                               gpu.read({}).energy_uj ? "its counter" : "power readings"));
  }
  return gpus;
}

}  // namespace laptime
