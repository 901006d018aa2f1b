"""Generates /proc and /sys files. An app's values come from its real host process."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from actionbench.virtual.personality import VirtualDeviceSpec
from actionbench.virtual.system.power import PowerModel
from actionbench.virtual.system.processes import ProcessTable, VirtualProcess
from actionbench.virtual.system.state import DeviceClock

ContentReader = Callable[[], str] | None
"""None for a file that the shell cannot read."""

_TICKS_PER_S, _PAGE_KB = 100, 4
_CLUSTERS_KHZ = {0: 1_704_000, 4: 2_367_000, 7: 2_914_000}


@dataclass
class KernelFiles:
    spec: VirtualDeviceSpec
    clock: DeviceClock
    processes: ProcessTable
    power: PowerModel

    def list_files(self, prefix: str) -> dict[str, ContentReader]:
        """Return a superset of the files at or under the path `prefix`."""
        return dict(self._iter_sys() if prefix.startswith("/sys/") else self._iter_proc())

    def _iter_proc(self) -> Iterator[tuple[str, ContentReader]]:
        uptime_s = self.clock.get_uptime_s()
        yield "/proc/uptime", lambda: f"{uptime_s:.2f} {uptime_s * 7:.2f}\n"
        yield "/proc/meminfo", self._format_meminfo
        yield "/proc/sys/kernel/random/boot_id", lambda: f"{self.clock.boot_id}\n"
        for process in self.processes:
            for name, reader in _list_process_files(process).items():
                yield f"/proc/{process.pid}/{name}", reader

    def _iter_sys(self) -> Iterator[tuple[str, ContentReader]]:
        for name in ("capacity", "charge_counter", "current_now", "voltage_now"):
            reader = partial(self._format_battery, name) if self.spec.battery_sysfs else None
            yield f"/sys/class/power_supply/battery/{name}", reader
        for policy, max_khz in _CLUSTERS_KHZ.items():
            directory = f"/sys/devices/system/cpu/cpufreq/policy{policy}"
            limit_khz = round(max_khz * self.power.thermal.clock_share)
            yield f"{directory}/cpuinfo_max_freq", partial(str, f"{max_khz}\n")
            yield f"{directory}/scaling_max_freq", partial(str, f"{limit_khz}\n")

    def _format_battery(self, name: str) -> str:
        gauge = self.power.read_gauge()
        values = {"capacity": gauge.level, "charge_counter": gauge.counter_uah}
        values |= {"current_now": gauge.current, "voltage_now": gauge.voltage_mv * 1000}
        return f"{values[name]}\n"

    def _format_meminfo(self) -> str:
        total_kb = self.spec.ram_kb
        free_kb = total_kb // 2 - sum(process.read_usage().anon_kb for process in self.processes)
        sizes_kb = {"MemTotal:": total_kb, "MemFree:": free_kb // 4, "MemAvailable:": free_kb}
        return "".join(f"{name:<16}{size_kb:8} kB\n" for name, size_kb in sizes_kb.items())


def _list_process_files(process: VirtualProcess) -> dict[str, ContentReader]:
    return {
        **dict.fromkeys(("io", "maps", "smaps", "smaps_rollup")),
        "cmdline": lambda: process.command_line.replace(" ", "\0") + "\0",
        "comm": lambda: process.name[-15:] + "\n",
        "stat": partial(_format_stat, process),
        "statm": partial(_format_statm, process),
        "status": partial(_format_status, process),
    }


def _format_status(process: VirtualProcess) -> str:
    usage = process.read_usage()
    ids = "\t".join([str(process.uid)] * 4)
    sizes_kb = {
        "VmPeak": usage.virtual_kb,
        "VmSize": usage.virtual_kb,
        "VmHWM": usage.peak_rss_kb,
        "VmRSS": usage.rss_kb,
        "RssAnon": usage.anon_kb,
        "RssFile": usage.rss_kb - usage.anon_kb,
        "RssShmem": 0,
        "VmSwap": 0,
    }
    return (
        f"Name:\t{process.name[-15:]}\nUmask:\t0077\nState:\tS (sleeping)\nTgid:\t{process.pid}\n"
        f"Ngid:\t0\nPid:\t{process.pid}\nPPid:\t{process.parent_pid}\nTracerPid:\t0\n"
        f"Uid:\t{ids}\nGid:\t{ids}\nFDSize:\t128\n"
        + "".join(f"{name}:\t{size_kb:8} kB\n" for name, size_kb in sizes_kb.items())
        + f"Threads:\t{usage.threads}\n"
    )


def _format_stat(process: VirtualProcess) -> str:
    usage, parent = process.read_usage(), process.parent_pid
    return (
        f"{process.pid} ({process.name[-15:]}) S {parent} {parent} 0 0 -1 1077952832 0 0 0 0 "
        f"{int(process.read_cpu_s() * _TICKS_PER_S)} 0 0 0 10 -10 {usage.threads} 0 "
        f"{int(process.started_uptime_s * _TICKS_PER_S)} {usage.virtual_kb * 1024} "
        f"{usage.rss_kb // _PAGE_KB} 18446744073709551615 1 1{' 0' * 10} 17{' 0' * 14}\n"
    )


def _format_statm(process: VirtualProcess) -> str:
    usage = process.read_usage()
    file_kb = usage.rss_kb - usage.anon_kb
    sizes_kb = (usage.virtual_kb, usage.rss_kb, file_kb, 0, 0, usage.anon_kb, 0)
    return " ".join(str(size_kb // _PAGE_KB) for size_kb in sizes_kb) + "\n"
