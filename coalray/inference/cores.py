"""How many of the machine's cores this process may use."""

import os
from contextlib import suppress
from pathlib import Path

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def core_limit() -> int | None:
    """Return the cores that CPU affinity and cgroup quotas allow, or None if they allow all."""
    if not hasattr(os, "sched_getaffinity"):  # Only Linux has these limits.
        return None
    allowed = min([len(os.sched_getaffinity(0)), *_quotas()])
    return max(1, int(allowed)) if allowed < (os.cpu_count() or 1) else None


def _quotas() -> list[float]:
    """List the quotas, in cores, of this process's cgroup and of each one above it."""
    try:
        memberships = _MEMBERSHIP.read_text().splitlines()
    except OSError:
        return []
    quotas = []
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        group = Path(path.lstrip("/"))
        for level in group, *group.parents:
            # A missing file or the word "max" means that this level has no quota.
            with suppress(OSError, ValueError):
                if not controllers:
                    quotas.append(_version_2_quota(_CGROUPS / level))
                elif "cpu" in controllers.split(","):
                    quotas.append(_version_1_quota(_CGROUPS / "cpu" / level))
    return [quota for quota in quotas if quota > 0]


def _version_2_quota(group: Path) -> float:
    quota, period = (group / "cpu.max").read_text().split()
    return int(quota) / int(period)


def _version_1_quota(group: Path) -> float:
    """Return a negative number if there is no quota."""
    quota = (group / "cpu.cfs_quota_us").read_text()
    period = (group / "cpu.cfs_period_us").read_text()
    return int(quota) / int(period)
