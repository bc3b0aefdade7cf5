"""A repository of packages, and a copy of its key that has not expired.

The official repositories share one key, whose life is extended every two years. A minor that is
finished keeps serving the old copy, so the new one must come from a later minor.
"""

from __future__ import annotations

import base64
import http.client
import math
import urllib.error
import urllib.request
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..findings import Refusal
from ..machine import Machine
from ..messages import Message
from . import openpgp

_NOTICE = 30 * 86400
_FAULTS = (OSError, http.client.HTTPException)


@dataclass(frozen=True)
class Repository(Message):
    url: str
    key: str
    # `user` and `password`.
    login: Mapping[str, str] | None
    # Where later minors have their copies of the key.
    later_keys: Sequence[str] = ()


def expiry(text: str) -> float:
    """Infinite too for a text that cannot be read: that is for apt to judge."""
    return max((key.expires for key in openpgp.keys(text)), default=math.inf)


def is_due(machine: Machine, text: str) -> bool:
    return expiry(text) < machine.now() + _NOTICE


def _fingerprints(text: str) -> set[str]:
    return {key.fingerprint for key in openpgp.keys(text)}


def _download(
    machine: Machine, url: str, repository: Repository, proxy: Mapping[str, str], timeout: int
) -> str:
    request = urllib.request.Request(url)
    # Only a key that lies in the repository gets its login.
    inside = repository.key.startswith(repository.url)
    same_server = request.host == urllib.request.Request(repository.url).host
    if (login := repository.login) and inside and same_server:
        pair = base64.b64encode(f"{login['user']}:{login['password']}".encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {pair}")
    proxies = {name[:-6]: value for name, value in proxy.items() if name.islower()}
    direct = urllib.request.proxy_bypass_environment(request.host, proxies)  # type: ignore[attr-defined]
    body = machine.download(request, {} if direct else proxies or None, timeout)
    return body.decode("ascii", "replace")


def renewed(machine: Machine, text: str, repository: Repository, proxy: Mapping[str, str]) -> str:
    """`text`, with a longer-lived copy of the same key before it if it is due and there is one.

    The old copy stays, since Debian 13 judges a signature by the key as it was at that time.
    """
    for url in (repository.key, *repository.later_keys):
        if not is_due(machine, text):
            break
        try:
            copy = _download(machine, url, repository, proxy, timeout=5)
        except urllib.error.HTTPError:
            continue
        except _FAULTS:
            break  # The others are on the same server.
        if _fingerprints(copy) == _fingerprints(text) and expiry(copy) > expiry(text):
            text = f"{copy.rstrip()}\n{text}"
    return text


def fetch_key(machine: Machine, repository: Repository, proxy: Mapping[str, str]) -> str:
    url = repository.key
    try:
        text = _download(machine, url, repository, proxy, timeout=30)
    except _FAULTS as error:
        fix = "check the version and lockstep_package_repository; set lockstep_http_proxy if the host needs one"
        raise Refusal(f"The repository's key cannot be fetched from {url}: {error}", fix) from None
    if "-----BEGIN PGP PUBLIC KEY BLOCK-----" not in text:
        raise Refusal(f"{url} is not an armoured OpenPGP key.", "correct lockstep_package_key")
    return renewed(machine, text, repository, proxy)
