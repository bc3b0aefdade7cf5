"""Names that are not Lockstep's, but were meant to be: a slip in the prefix, or a stray entry."""

import difflib
import re
import unicodedata
from functools import cache, lru_cache

from ..kubernetes import catalogue, schemas
from ..model.config import COMPONENTS
from .variables import PREFIX, VARIABLES

_WORD = PREFIX.rstrip("_")
# Stands for a letter of another script, which may be in place of any Latin one.
_ANY = "?"
_SYSCTL = re.compile(r"(abi|dev|fs|kernel|net|user|vm)[./]\S+")
_DOCUMENTS = {
    "kubelet_configuration": ("kubelet.config.k8s.io/v1beta1", "KubeletConfiguration"),
    "kube_proxy_configuration": ("kubeproxy.config.k8s.io/v1alpha1", "KubeProxyConfiguration"),
    "cluster_configuration": ("kubeadm.k8s.io/v1beta4", "ClusterConfiguration"),
    "init_configuration": ("kubeadm.k8s.io/v1beta4", "InitConfiguration"),
    "join_configuration": ("kubeadm.k8s.io/v1beta4", "JoinConfiguration"),
}


def imitates_a_letter(character: str) -> bool:
    return unicodedata.name(character, "").startswith(("CYRILLIC", "GREEK", "FULLWIDTH"))


def _letters(name: str) -> str:
    """Return a name in lower case, without its separators and what cannot be seen."""
    kept = (c for c in unicodedata.normalize("NFKC", name).lower() if c.isalnum())
    return "".join(c if c.isascii() else _ANY for c in kept)


def _is_slip(typed: str) -> bool:
    """Whether this is the prefix with its letters mixed up, or with one wrong, missing or added."""
    if len(typed) == len(_WORD):
        wrong = sum(
            ours != theirs and theirs != _ANY for ours, theirs in zip(_WORD, typed, strict=True)
        )
        return (wrong <= 1 and typed.count(_ANY) < 5) or sorted(typed) == sorted(_WORD)
    shorter, longer = sorted((typed, _WORD), key=len)
    # With another letter in front, it is somebody's own word, such as blockstep.
    is_own = typed.endswith(_WORD) and not typed.startswith(_WORD[0])
    return not is_own and any(
        longer[:at] + longer[at + 1 :] == shorter for at in range(len(longer))
    )


@cache
def _by_letters() -> dict[str, str]:
    return {_letters(name): name for name in VARIABLES}


@lru_cache(maxsize=4096)
def meant_variable(name: str) -> str | None:
    """Return the variable of Lockstep's that a name with a misspelt prefix stands for."""
    if name.startswith((PREFIX, "_")) or len(name) > 200:
        return None
    # A suffix begins after the first __ that is not the prefix's own ending.
    base, separator, suffix = name[len(PREFIX) + 1 :].partition("__")
    letters = _letters(name[: len(PREFIX) + 1] + base)
    # A number behind the prefix is no slip of the finger.
    if re.match(rf"{_WORD}\d", letters):
        return None
    for length in (len(_WORD), len(_WORD) - 1, len(_WORD) + 1):
        if _is_slip(letters[:length]):
            for close in difflib.get_close_matches(letters[length:], _by_letters(), 1, 0.9):
                return f"{PREFIX}{_by_letters()[close]}{separator}{suffix}"
    return None


def is_gate(name: str) -> bool:
    if not re.fullmatch(r"[A-Z]\w*[a-z]\w*", name):
        return False
    return bool(catalogue.life(name) or catalogue.life(name, kubeadm=True))


def belongs_in(variable: str, key: str) -> bool:
    """Whether a key right after one of our mappings is an entry of it, and no variable of the user's."""
    base = variable.removeprefix(PREFIX).partition("__")[0]
    if "feature_gate" in base and is_gate(key):
        return True
    if base in ("extra_args", "feature_gate_overrides"):
        # kubelet and etcd may well be the user's own variables, or groups.
        return key in COMPONENTS and "-" in key
    if base == "sysctls":
        return bool(_SYSCTL.fullmatch(key))
    if base == "node_labels":
        return "/" in key
    if base.startswith("registry_"):
        return "." in key
    if base in _DOCUMENTS and not key.islower():
        return key in (schemas.fields(schemas.measured()[-1], *_DOCUMENTS[base]) or ())
    return False
