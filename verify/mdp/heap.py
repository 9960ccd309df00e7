"""Prepares the C heap for many arrays of about a megabyte, whose page faults can take a fifth of a solver's time."""

import numpy as np

_MIN_BLOCK_BYTES = 4 << 20  # from which NumPy asks Linux for huge pages
_MAX_BLOCK_BYTES = 30 << 20  # glibc raises its mmap threshold to at most 32 MiB
_MARGIN_BYTES = 1 << 20


def reserve_heap(byte_count: int) -> None:
    """Leave about `byte_count` free bytes in huge pages on the heap, up to 60 MiB. No page is touched.

    Freeing the first block raises glibc's mmap threshold to its size, and the trim threshold to twice that. The next
    two blocks therefore come from the heap, which retains their range. With other allocators this has no effect.
    """
    if (block_bytes := min(byte_count // 2, _MAX_BLOCK_BYTES)) >= _MIN_BLOCK_BYTES:
        np.empty(block_bytes + _MARGIN_BYTES, np.uint8)
        _blocks = np.empty(block_bytes, np.uint8), np.empty(block_bytes, np.uint8)
