"""Makes PyTorch's CPU build look like a GPU of a given size, where laptime asks: the statistics, and the error."""

import weakref

import torch
from laptime._variables import tensors
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

MIB = 1 << 20
OTHERS_BYTES = 300 * MIB  # the driver's, and other processes'


class SmallGpu(TorchDispatchMode):
    """Counts the storages that operators return."""

    def __init__(self, capacity, index=1):
        super().__init__()
        self.capacity, self._index, self._sizes = capacity, index, {}
        tensors.device_of = lambda storage: f"cuda:{index}" if storage.data_ptr() in self._sizes else "cpu"
        torch.cuda.is_initialized = lambda: True
        torch.cuda.memory_stats = self._statistics
        torch.cuda.mem_get_info = lambda device: (self.capacity - self.allocated(), self.capacity + OTHERS_BYTES)
        torch.cuda.get_per_process_memory_fraction = lambda device: 1.0

    def allocated(self):
        return sum(self._sizes.copy().values())

    def _statistics(self, device):
        size = self.allocated() if device == self._index else 0
        return {"allocated_bytes.all.current": size, "reserved_bytes.all.current": size}

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        for storage in [leaf.untyped_storage() for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]:
            if storage.data_ptr() in self._sizes:
                continue
            if (size := storage.nbytes()) > (free := self.capacity - self.allocated()):
                del result, storage, arguments, options
                raise torch.OutOfMemoryError(
                    f"CUDA out of memory. Tried to allocate {size / MIB:.2f} MiB. GPU {self._index} has a total "
                    f"capacity of {(self.capacity + OTHERS_BYTES) / MIB:.2f} MiB of which {free / MIB:.2f} MiB is free."
                )
            self._sizes[storage.data_ptr()] = size
            weakref.finalize(storage, self._sizes.pop, storage.data_ptr(), None)
        return result
