// ROCprofiler-SDK with one GPU, compiled against AMD's headers. A test starts the runtime and launches kernels through
// the last two functions. As in the real one, a kernel's records come late and on another thread.
#include <dlfcn.h>
#include <rocprofiler-sdk/agent.h>
#include <rocprofiler-sdk/callback_tracing.h>
#include <rocprofiler-sdk/context.h>
#include <rocprofiler-sdk/counter_config.h>
#include <rocprofiler-sdk/counters.h>
#include <rocprofiler-sdk/dispatch_counting_service.h>
#include <rocprofiler-sdk/registration.h>

#include <atomic>
#include <deque>
#include <map>
#include <thread>

#include "base/clock.h"
#include "base/text.h"
#include "fake_gpu.h"

namespace {

struct Context {
  std::atomic<bool> is_active = false;
  rocprofiler_callback_tracing_kind_t kind = ROCPROFILER_CALLBACK_TRACING_NONE;
  rocprofiler_callback_tracing_cb_t on_trace = nullptr;
  rocprofiler_dispatch_counting_service_cb_t on_dispatch = nullptr;
  rocprofiler_dispatch_counting_record_cb_t on_counters = nullptr;
};

std::deque<Context> contexts;
std::deque<std::vector<std::uint64_t>> configs;
std::map<std::string, std::uint64_t> kernels;
std::uint64_t dispatches = 0;
bool is_initializing = false;
rocprofiler_tool_configure_result_t* tool = nullptr;
std::thread completion;

void trace(rocprofiler_callback_tracing_kind_t kind, int operation, rocprofiler_callback_phase_t phase, void* payload) {
  rocprofiler_user_data_t per_call{};
  for (const Context& context : contexts) {
    if (context.is_active && context.kind == kind)
      context.on_trace({.kind = kind, .operation = operation, .phase = phase, .payload = payload}, &per_call, nullptr);
  }
}

std::uint64_t kernel_id(const char* symbol) {
  const auto [kernel, is_new] = kernels.try_emplace(symbol, kernels.size() + 1);
  rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t data{.kernel_id = kernel->second,
                                                                              .kernel_name = symbol};
  if (is_new) {
    trace(ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT, ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER,
          ROCPROFILER_CALLBACK_PHASE_LOAD, &data);
  }
  return kernel->second;
}

void shut_down() {
  if (completion.joinable()) completion.join();
  if (tool != nullptr) tool->finalize(tool->tool_data);
}

}  // namespace

rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t* context_id) {
  if (!is_initializing) return ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED;
  contexts.emplace_back();
  context_id->handle = contexts.size();
  return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t context_id) {
  contexts.at(context_id.handle - 1).is_active = true;
  return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_stop_context(rocprofiler_context_id_t context_id) {
  contexts.at(context_id.handle - 1).is_active = false;
  return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_configure_callback_tracing_service(
    rocprofiler_context_id_t context_id, rocprofiler_callback_tracing_kind_t kind,
    const rocprofiler_tracing_operation_t* /*operations*/, size_t /*count*/, rocprofiler_callback_tracing_cb_t callback,
    void* /*data*/) {
  contexts.at(context_id.handle - 1).kind = kind;
  contexts.at(context_id.handle - 1).on_trace = callback;
  return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_configure_callback_dispatch_counting_service(
    rocprofiler_context_id_t context_id, rocprofiler_dispatch_counting_service_cb_t dispatch_callback, void* /*data*/,
    rocprofiler_dispatch_counting_record_cb_t record_callback, void* /*data*/) {
  contexts.at(context_id.handle - 1).on_dispatch = dispatch_callback;
  contexts.at(context_id.handle - 1).on_counters = record_callback;
  return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_query_available_agents(rocprofiler_agent_version_t version,
                                                        rocprofiler_query_available_agents_cb_t callback,
                                                        size_t /*agent_size*/, void* user_data) {
  const rocprofiler_agent_v0_t cpu{.id = {1}, .type = ROCPROFILER_AGENT_TYPE_CPU, .name = "EPYC"};
  const rocprofiler_agent_v0_t gpu{.id = {fake_gpu::kAgent},
                                   .type = ROCPROFILER_AGENT_TYPE_GPU,
                                   .name = "gfx942",
                                   .product_name = "AMD Instinct MI300X"};
  std::array<const void*, 2> agents{&cpu, &gpu};
  return callback(version, agents.data(), agents.size(), user_data);
}

rocprofiler_status_t rocprofiler_iterate_agent_supported_counters(rocprofiler_agent_id_t agent_id,
                                                                  rocprofiler_available_counters_cb_t cb,
                                                                  void* user_data) {
  std::array<rocprofiler_counter_id_t, fake_gpu::kCounters.size()> all{};
  for (std::uint64_t id = 0; rocprofiler_counter_id_t& counter : all) counter.handle = id++;
  return cb(agent_id, all.data(), all.size(), user_data);
}

rocprofiler_status_t rocprofiler_query_counter_info(rocprofiler_counter_id_t counter_id,
                                                    rocprofiler_counter_info_version_id_t /*version*/, void* info) {
  *static_cast<rocprofiler_counter_info_v0_t*>(info) = {counter_id, fake_gpu::kCounters.at(counter_id.handle).name};
  return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_query_record_counter_id(rocprofiler_counter_instance_id_t id,
                                                         rocprofiler_counter_id_t* counter_id) {
  counter_id->handle = id >> 48;
  return ROCPROFILER_STATUS_SUCCESS;
}

rocprofiler_status_t rocprofiler_create_counter_config(rocprofiler_agent_id_t /*agent*/,
                                                       rocprofiler_counter_id_t* counters_list, size_t counters_count,
                                                       rocprofiler_counter_config_id_t* config_id) {
  std::vector<std::uint64_t> counters;
  for (const rocprofiler_counter_id_t counter : std::span(counters_list, counters_count))
    counters.push_back(counter.handle);
  if (!fake_gpu::fit(counters)) return ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT;
  configs.push_back(counters);
  config_id->handle = configs.size();
  return ROCPROFILER_STATUS_SUCCESS;
}

extern "C" void fake_gpu_start() {
  const std::string tools = laptime::environment("ROCP_TOOL_LIBRARIES").value_or("");
  void* file = tools.empty() ? nullptr : dlopen(tools.c_str(), RTLD_LOCAL | RTLD_LAZY);
  rocprofiler_client_id_t client{.size = sizeof client, .handle = 1};
  if (file != nullptr)
    tool = reinterpret_cast<rocprofiler_configure_func_t>(dlsym(file, "rocprofiler_configure"))(10000, "1.0.0", 0,
                                                                                                &client);
  is_initializing = true;
  if (tool != nullptr) tool->initialize(nullptr, tool->tool_data);
  is_initializing = false;
  std::atexit(shut_down);
}

// It takes a nanosecond for each element.
extern "C" void fake_gpu_launch(const char* symbol, std::uint64_t elements) {
  if (completion.joinable()) completion.join();
  const auto start = static_cast<std::uint64_t>(laptime::read_clock(CLOCK_BOOTTIME).value_or(0));
  const rocprofiler_kernel_dispatch_info_t info{
      .agent_id = {fake_gpu::kAgent}, .queue_id = {1}, .kernel_id = kernel_id(symbol), .dispatch_id = ++dispatches};
  rocprofiler_callback_tracing_kernel_dispatch_data_t traced{sizeof traced, start, start + elements, info};
  for (const auto phase : {ROCPROFILER_CALLBACK_PHASE_ENTER, ROCPROFILER_CALLBACK_PHASE_EXIT})
    trace(ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH, ROCPROFILER_KERNEL_DISPATCH_ENQUEUE, phase, &traced);
  const rocprofiler_dispatch_counting_service_data_t data{sizeof data, {}, start, start + elements, info};
  const auto counting =
      std::ranges::find_if(contexts, [](const Context& one) { return one.is_active && one.on_dispatch != nullptr; });
  rocprofiler_counter_config_id_t config{};
  rocprofiler_user_data_t per_call{};
  if (counting != contexts.end()) counting->on_dispatch(data, &config, &per_call, nullptr);
  completion = std::thread([=]() mutable {
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
    trace(ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH, ROCPROFILER_KERNEL_DISPATCH_COMPLETE,
          ROCPROFILER_CALLBACK_PHASE_NONE, &traced);
    if (config.handle == 0) return;
    std::vector<rocprofiler_counter_record_t> records;
    for (const std::uint64_t counter : configs.at(config.handle - 1)) {
      const double each =
          fake_gpu::kCounters.at(counter).per_element * static_cast<double>(elements) / fake_gpu::kInstances;
      for (std::uint64_t instance = 0; instance < fake_gpu::kInstances; ++instance)
        records.push_back({counter << 48 | instance, each});
    }
    counting->on_counters(data, records.data(), records.size(), per_call, nullptr);
  });
}
