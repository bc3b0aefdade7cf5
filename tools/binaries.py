"""Real Kubernetes binaries and other Pythons from conda-forge, for the catalogue, the tests and the lab.

Needs neither root nor conda. Run it to download ahead: python tools/binaries.py [VERSION...]
"""

import asyncio
import fcntl
import os
import sys
from pathlib import Path

VERSIONS = ("1.29.4", "1.30.3", "1.31.4", "1.32.3", "1.33.4", "1.34.3")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lockstep"


def _install(name: str, specs: list[str]) -> Path:
    prefix = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            import rattler

            async def install() -> None:
                machine = rattler.VirtualPackage.detect()
                records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
                await rattler.install(records, target_prefix=prefix, show_progress=False)

            asyncio.run(install())
            (prefix / "complete").touch()
    return prefix / "bin"


def kubernetes(version: str) -> Path:
    """The folder that holds kubeadm, kubectl and the five components of one version."""
    parts = ("server", "node", "client")
    return _install(version, [f"kubernetes-{part}=={version}" for part in parts])


def etcd() -> Path:
    return _install("etcd", ["etcd"]) / "etcd"


def coredns() -> Path:
    return _install("coredns", ["coredns"]) / "coredns"


def helm() -> Path:
    return _install("helm", ["kubernetes-helm"]) / "helm"


def age() -> Path:
    """The folder that holds age and age-keygen."""
    return _install("age", ["age"])


def python(version: str) -> Path:
    return _install(f"python{version}", [f"python={version}"]) / "python"


if __name__ == "__main__":
    for wanted in sys.argv[1:] or VERSIONS:
        print(kubernetes(wanted))
    print(etcd())
