"""Kubernetes versions, and what follows from one."""

import re
from typing import NamedTuple

Minor = tuple[int, int]

V1BETA3 = "kubeadm.k8s.io/v1beta3"
V1BETA4 = "kubeadm.k8s.io/v1beta4"
# A kubelet may trail the API servers by this many minors.
KUBELET_SKEW = 3
_VERSION = re.compile(r"v?(\d{1,3})\.(\d{1,3})(?:\.(\d{1,4})([-+][0-9A-Za-z.+-]+)?)?", re.ASCII)
_PAUSE_TAGS = (((1, 36), "3.10.2"), ((1, 34), "3.10.1"), ((1, 31), "3.10"), ((0, 0), "3.9"))


def dotted(minor: Minor) -> str:
    return f"{minor[0]}.{minor[1]}"


class Version(NamedTuple):
    minor: Minor
    patch: int | None = None
    suffix: str = ""

    def __str__(self) -> str:
        return dotted(self.minor) + ("" if self.patch is None else f".{self.patch}{self.suffix}")

    @property
    def rank(self) -> tuple[Minor, int, bool, str]:
        """For ordering. A release comes after its candidates, and a vendor's build counts as it."""
        stage = self.suffix.partition("+")[0]
        return self.minor, self.patch or 0, not stage, stage

    @property
    def kubeadm_api(self) -> str:
        return V1BETA4 if self.minor >= (1, 31) else V1BETA3

    @property
    def pause_tag(self) -> str:
        """For where there is no kubeadm to ask: a scratch root, or check mode on a fresh host."""
        return next(tag for since, tag in _PAUSE_TAGS if self.minor >= since)


def parse_version(text: str) -> Version | None:
    """Read `1.32`, `1.32.3` or `v1.33.0-rc.1`."""
    match = _VERSION.fullmatch(text.strip())
    if not match:
        return None
    major, minor, patch, suffix = match.groups()
    return Version((int(major), int(minor)), None if patch is None else int(patch), suffix or "")
