#include "collect/session/gpu_use.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "collect/memory/allocation_gate.h"
#include "collect/sampler/library_imports.h"

namespace laptime::inline collect::inline session {
namespace {

// c10::Device.
struct TorchDevice {
  std::int8_t type;
  std::int8_t index;
};

// The mangled name pins the signature.
constexpr const char* kReportMemoryUsage = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
using ReportMemoryUsage = void(void*, std::int64_t, std::size_t, std::size_t, TorchDevice);
constinit std::atomic<ReportMemoryUsage*> torchs_report = nullptr;

void report_memory_usage(void* block, std::int64_t change, std::size_t allocated, std::size_t reserved,
                         TorchDevice device) {
  GpuUse::instance().note_tensors(device.index, static_cast<std::int64_t>(allocated));
  note_gpu_tensor(device.index, block, change, static_cast<std::int64_t>(allocated));
  torchs_report.load()(block, change, allocated, reserved, device);
}

thread_local std::int64_t own_calls = 0;

bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

// Those run a backward pass for a thread that waits for them.
bool is_autograds_thread() {
  std::array<char, 16> name{};
  return pthread_getname_np(pthread_self(), name.data(), name.size()) == 0 &&
         std::string_view(name.data()).starts_with("pt_autograd_");
}

int find_allocator(dl_phdr_info* library, std::size_t /*size*/, void* found) {
  if (!holds_any(library->dlpi_name, {"/libc10_cuda.so", "/libc10_hip.so"})) return 0;
  *static_cast<dl_phdr_info*>(found) = *library;
  return 1;
}

int redirect_allocator(dl_phdr_info* library, std::size_t size, void* /*data*/) {
  dl_phdr_info found{};
  return static_cast<int>(find_allocator(library, size, &found) != 0 &&
                          redirect_import(found, kReportMemoryUsage, reinterpret_cast<void*>(report_memory_usage)));
}

}  // namespace

GpuUse& GpuUse::instance() {
  // Never destroyed: tensors are freed while the process exits.
  static GpuUse& use = *new GpuUse;
  return use;
}

GpuUse::GpuUse() {
  pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                 [] {
                   instance().forget_parent();
                   instance().mutex_.unlock();
                 });
}

// A child can't use its parent's contexts. It may free the tensors that it has inherited, but they are not its own.
void GpuUse::forget_parent() {
  for (Share& share : shares_) share.slot = nullptr;
  if (gpus_.count > 0 || has_torch_tensors_) is_forked_from_user_ = true;
  has_torch_tensors_ = false;
  gpus_ = {};
}

bool GpuUse::watch_torch(std::span<const std::int64_t> held) {
  dl_phdr_info library{};
  if (dl_iterate_phdr(find_allocator, &library) == 0) return false;
  has_torch_ = true;
  void* handle = dlopen(library.dlpi_name, RTLD_LAZY | RTLD_NOLOAD);
  auto* report = handle != nullptr ? reinterpret_cast<ReportMemoryUsage*>(dlsym(handle, kReportMemoryUsage)) : nullptr;
  if (report == nullptr) return false;
  torchs_report = report;
  if (dl_iterate_phdr(redirect_allocator, nullptr) == 0) return false;
  for (int device = 0; const std::int64_t bytes : held) {
    if (bytes > 0) note_tensors(device, bytes);
    ++device;
  }
  return true;
}

void GpuUse::note_tensors(int device, std::int64_t bytes) {
  if (is_forked_from_user_ || device < 0 || std::cmp_greater_equal(device, kMostDevices)) return;
  const auto index = static_cast<std::size_t>(device);
  // A child of a process that has come here never does, so the answer holds.
  thread_local const bool is_main = is_main_thread();
  thread_local const bool is_autograds = is_autograds_thread();
  ++own_calls;
  if (!is_autograds) ++calls_;
  if (is_main) ++main_threads_calls_;
  // Outside the lock, since it may take the loader's.
  const CudaDriver* driver = has_had_tensors_[index] ? nullptr : CudaDriver::loaded();
  const std::scoped_lock lock(mutex_);
  has_torch_tensors_ = true;
  if (!has_had_tensors_[index].exchange(true)) name_device(driver, device, /*has_tensors=*/true);
  total_ += bytes - std::exchange(tensor_bytes_[index], bytes);
  peak_ = std::max(peak_, total_);
  publish_tensors();
}

AllocatorCalls GpuUse::calls() const { return {calls_, main_threads_calls_, own_calls}; }

// Work in place allocates nothing.
bool GpuUse::has_queued_it(const AllocatorCalls& since) const {
  const AllocatorCalls now = calls();
  if (now.on_this_thread == since.on_this_thread && now.all != since.all) return false;
  return is_main_thread() || (now.on_this_thread > 0 && now.on_main_thread == since.on_main_thread);
}

void GpuUse::note_high_water_mark(std::int64_t bytes) {
  has_jax_ = bytes > 0;
  const std::scoped_lock lock(mutex_);
  const Reading before = std::exchange(high_water_mark_, bytes);
  if (before && bytes > *before) new_high_water_mark_ = bytes;
}

void GpuUse::note_contexts(const CudaDriver& driver, std::span<const int> devices) {
  const std::scoped_lock lock(mutex_);
  for (const int device : devices) {
    if (std::cmp_less(device, kMostDevices) && !is_named_[static_cast<std::size_t>(device)])
      name_device(&driver, device, /*has_tensors=*/false);
  }
  if (!devices.empty() || gpus_.count > 0) return;
  publish_gpus();
  for (const Share& share : shares_) {
    if (share.slot != nullptr) share.slot->without_context_at = monotonic_now();
  }
}

void GpuUse::name_device(const CudaDriver* driver, int device, bool has_tensors) {
  is_named_[static_cast<std::size_t>(device)] = true;
  if (const auto uuid = driver != nullptr ? driver->uuid(device) : std::nullopt) {
    gpus_.add(*uuid);
    if (has_tensors) gpus_with_tensors_.add(*uuid);
  }
  publish_gpus();
}

void GpuUse::publish_gpus() {
  for (Share& share : shares_) {
    if (share.slot == nullptr) share.slot = share.control->join(getpid());
    if (share.slot == nullptr) continue;
    share.slot->gpus.store(gpus_);
    share.slot->gpus_with_tensors.store(gpus_with_tensors_);
  }
}

void GpuUse::publish_tensors() {
  for (const Share& share : shares_) {
    if (share.slot == nullptr) continue;
    share.slot->tensor_bytes.store(total_, std::memory_order_relaxed);
    // A race with the monitor's clearing only carries a true figure into the next sample.
    if (share.slot->peak_tensor_bytes < total_) share.slot->peak_tensor_bytes = total_;
    if (!share.slot->has_tensors) share.slot->has_tensors = true;
  }
}

Reading GpuUse::take_peak() {
  const std::scoped_lock lock(mutex_);
  const Reading of_others = std::exchange(new_high_water_mark_, std::nullopt);
  return has_torch_tensors_ ? Reading(std::exchange(peak_, total_) + of_others.value_or(0)) : of_others;
}

void GpuUse::share_with(std::vector<std::shared_ptr<GpuUsers>> controls) {
  const std::scoped_lock lock(mutex_);
  shares_.clear();
  for (auto& control : controls) shares_.push_back({std::move(control)});
  if (gpus_.count > 0 || has_torch_tensors_) publish_gpus();
  if (has_torch_tensors_) publish_tensors();
}

}  // namespace laptime::inline collect::inline session
