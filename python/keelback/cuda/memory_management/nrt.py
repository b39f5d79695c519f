"""Statistics of the arrays and lists that kernels make, under numba-cuda's names."""

from typing import Any, NamedTuple

import numpy as np

from keelback import config, cuda


class AllocationStats(NamedTuple):
    """An array is one block, with no record of its own, so the last two counts equal the first two."""

    alloc: int
    free: int
    mi_alloc: int
    mi_free: int


class Runtime:
    """Each method that takes a `stream` first waits for the whole device."""

    def __init__(self) -> None:
        self._is_enabled: bool | None = None
        # For each device: the blocks taken, the blocks freed, and what each adds to its count.
        self._counters: dict[tuple[str, int], Any] = {}

    def _current_counters(self) -> Any:
        device = cuda.get_current_device()
        if (key := (device.target, device.id)) not in self._counters:
            self._counters[key] = cuda.to_device(np.array([0, 0, self.memsys_stats_enabled()], np.int64))
        return self._counters[key]

    def _switch(self, is_enabled: bool) -> None:
        self._is_enabled = is_enabled
        for counters in self._counters.values():
            cuda.synchronize()
            counters[2] = int(is_enabled)

    def initialize(self, stream: object = None) -> None:
        """Counts from zero, if `config.CUDA_NRT_STATS` is set."""
        self._switch(bool(config.CUDA_NRT_STATS))
        self._current_counters()[:2] = 0

    def ensure_initialized(self, stream: object = None) -> None:
        self._current_counters()

    allocate = ensure_allocated = ensure_initialized

    def memsys_enable_stats(self, stream: object = None) -> None:
        self._switch(True)

    def memsys_disable_stats(self, stream: object = None) -> None:
        self._switch(False)

    def memsys_stats_enabled(self, stream: object = None) -> bool:
        if self._is_enabled is None and config.CUDA_NRT_STATS:
            self._switch(True)
        return bool(self._is_enabled)

    def get_allocation_stats(self, stream: object = None) -> AllocationStats:
        if not self.memsys_stats_enabled():
            raise RuntimeError("NRT stats are disabled.")
        cuda.synchronize()
        taken, freed, _ = self._current_counters().copy_to_host().tolist()
        return AllocationStats(taken, freed, taken, freed)

    def memsys_get_stats_alloc(self, stream: object = None) -> int:
        return self.get_allocation_stats().alloc

    def memsys_get_stats_free(self, stream: object = None) -> int:
        return self.get_allocation_stats().free

    memsys_get_stats_mi_alloc = memsys_get_stats_alloc
    memsys_get_stats_mi_free = memsys_get_stats_free


rtsys = Runtime()


def _counters_to_compile_for() -> Any:
    """What a kernel that is compiled now is to count in, if anything."""
    return rtsys._current_counters() if rtsys.memsys_stats_enabled() or config.CUDA_NRT_STATS else None
