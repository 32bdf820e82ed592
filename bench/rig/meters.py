"""Processor time and memory, of the whole machine and of a tree of processes."""

import os
import re
from pathlib import Path

from lab.node import children


def family(pid: int) -> list[int]:
    return [pid, *(member for child in children(pid) for member in family(child))]


def machine_seconds() -> float:
    """The time that all processors have been busy: user, nice, system, irq and softirq."""
    ticks = Path("/proc/stat").read_text().split()[1:8]
    return sum(int(ticks[field]) for field in (0, 1, 2, 5, 6)) / os.sysconf("SC_CLK_TCK")


def own_seconds(pids: list[int]) -> float:
    return sum(int(path.read_text().split()[0]) for pid in pids
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def kilobytes(path: str, *fields: str) -> float:
    found = re.findall(rf"^(?:{'|'.join(fields)}):\s*(\d+)", Path(path).read_text(), re.M)
    return sum(map(int, found)) * 1.024


def own_kilobytes(pids: list[int]) -> float:
    """Resident memory that no file backs, and files that are mapped to be written, as weir's list
    of open connections is. A page that the processes share counts once."""
    written = (size for pid in pids for size in re.findall(
        r"^\S+ rw-s .*?^Pss:\s*(\d+)", Path(f"/proc/{pid}/smaps").read_text(), re.M | re.S))
    return sum(map(int, written)) * 1.024 + sum(
        kilobytes(f"/proc/{pid}/smaps_rollup", "Pss_Anon") for pid in pids)


def kernel_kilobytes() -> float:
    return kilobytes("/proc/meminfo", "SUnreclaim", "VmallocUsed")
