"""Keeping crops on the device."""

from collections.abc import Iterator, Sequence

import torch
from lesionkit.cohort.case import Case
from lesionkit.imaging.dataset import CropDataset
from lesionkit.parallel import in_threads
from torch import Tensor

_SHARE_OF_FREE_GPU_MEMORY = 0.35
_CPU_GB = 1.0  # Beyond this, the operating system's own file cache does as well.


class CropStore:
    """Holds crops in half precision until `resident_gb` is used up, and streams the others from the cache.

    A negative `resident_gb` means 35% of the GPU's free memory, or 1 GB on the CPU.
    """

    def __init__(self, device: torch.device, resident_gb: float = -1.0) -> None:
        self.device = device = torch.device(device)
        self.room = resident_gb * 2**30
        if resident_gb < 0 and device.type == "cuda":
            self.room = _SHARE_OF_FREE_GPU_MEMORY * torch.cuda.mem_get_info(device)[0]
        elif resident_gb < 0:
            self.room = _CPU_GB * 2**30
        self.resident: dict[str, Tensor] = {}

    @property
    def held_bytes(self) -> int:
        return sum(crop.nbytes for crop in self.resident.values())

    def crops(self, dataset: CropDataset, cases: Sequence[Case]) -> Iterator[Tensor]:
        """The crops of `cases` on the device, in order. Those not yet there are read ahead, in threads."""
        absent = [case.case_id not in self.resident for case in cases]
        to_read = [case for case, missing in zip(cases, absent, strict=True) if missing]
        read = in_threads(lambda case: dataset.stored(case, self.device.type == "cuda"), to_read, dataset.workers)
        for case, missing in zip(cases, absent, strict=True):
            if not missing:
                yield self.resident[case.case_id]
                continue
            crop = next(read).to(self.device, non_blocking=True)
            if crop.nbytes <= self.room and case.case_id not in self.resident:
                self.room -= crop.nbytes
                self.resident[case.case_id] = crop
            yield crop

    def fill(self, dataset: CropDataset) -> None:
        """Load what fits now, so that any stream may then read it."""
        fitting, room = [], self.room
        for case in dataset.data:
            size = 2 * torch.Size(dataset.facts[case.case_id]["stored_shape"]).numel()
            if case.case_id not in self.resident and size <= room:
                fitting.append(case)
                room -= size
        for _ in self.crops(dataset, fitting):
            pass
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
