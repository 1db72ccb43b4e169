// PyTorch's tensors on the CPU all pass these two functions, whether they lead to posix_memalign or to mimalloc.
#include <bit>

#include "collect/memory/allocation_gate.h"
#include "collect/memory/allocator_hooks.h"
#include "collect/sampler/library_imports.h"

namespace laptime::inline collect::inline memory {
namespace {

void* (*torch_allocate)(std::size_t) = nullptr;
void (*torch_free)(void*) = nullptr;

void* hook_alloc_cpu(std::size_t bytes) {
  void* block = nullptr;
  {
    const InsideAllocator inside;
    block = torch_allocate(bytes);
  }
  note_allocation(block, bytes, Allocator::kTensor);
  return block;
}

void hook_free_cpu(void* block) {
  note_release(block);
  torch_free(block);
}

}  // namespace

Redirections torch_hooks(const dl_phdr_info& library) {
  if (!std::string_view(library.dlpi_name).ends_with("/libc10.so")) return {};
  Redirections found;
  const auto redirect = [&]<typename Function>(const ImportSlot& import, Function*& original, Function* hook) {
    if (original == nullptr) original = std::bit_cast<Function*>(import.definition);
    if (import.definition != 0 && reinterpret_cast<Address>(original) == import.definition)
      found.push_back({import.slot, reinterpret_cast<Address>(hook)});
  };
  for_each_import(library, [&](const ImportSlot& import) {
    const std::string_view name = import.function;
    if (name == "_ZN3c109alloc_cpuEm") redirect(import, torch_allocate, hook_alloc_cpu);
    if (name == "_ZN3c108free_cpuEPv") redirect(import, torch_free, hook_free_cpu);
  });
  return found.size() >= 2 ? found : Redirections();
}

}  // namespace laptime::inline collect::inline memory
