"""Settings with no inventory: the variables of one node, without their prefix."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from ...module_utils.findings import Finding, Refusal
from ..model.config import INIT, JOIN
from ..model.located import Located, Place, describe, nearest
from .build import build, with_offline_identities
from .data import plain, walk
from .model import Inventory, RawHost
from .variables import PREFIX, VARIABLES, lookup

Role = Literal["control-plane", "worker", "both"]
ROLES = ("control-plane", "worker", "both")
# An empty name leaves the node's to kubeadm, which takes the hostname.
NODE = ""
_FIRST = "the first control-plane node"


class Single(NamedTuple):
    """An inventory in which the host `NODE` has the settings."""

    inventory: Inventory
    mode: str
    findings: list[Finding]


def refusal(subject: str, message: str, fix: str) -> Refusal:
    return Refusal(message, fix, [Place().error("variable-invalid", subject, message, fix)])


def bounded(value: object, name: str) -> object:
    """Plain data, or a refusal of what is endless."""
    try:
        for _ in walk(value, ()):
            pass
    except ValueError as error:
        raise refusal(name, f"{name} cannot be read: {error}.", "give plain data") from None
    return plain(value)


def _unknown(name: str) -> Finding:
    bare = name.removeprefix(PREFIX)
    if bare != name and lookup(bare):
        fix = f"write {bare}: settings have no prefix"
    elif bare.partition("__")[0] in VARIABLES:
        fix = "only mappings and lists take a suffix"
    else:
        guess = nearest(bare, VARIABLES)
        fix = f"did you mean {guess}?" if guess else "use Lockstep's variables without their prefix"
    return Place().error("variable-unknown", name, f"Lockstep has no setting {name}.", fix)


def _hosts(variables: Mapping[str, Located], join: bool, role: str) -> list[RawHost]:
    node = RawHost(NODE, role != "worker", role != "control-plane", variables)
    if not join:
        return [node]
    # A join needs a cluster to join. Its first node has the same settings, and another identity.
    shared = {n: value for n, value in variables.items() if not n.startswith(f"{PREFIX}node_")}
    return [RawHost(_FIRST, True, False, shared), node]


def read(settings: object, join: bool = False, role: str | None = None) -> Single:
    role = role or ("worker" if join else "control-plane")
    if role not in ROLES:
        raise refusal("role", f"There is no role {role}.", f"write one of {', '.join(ROLES)}")
    if role == "worker" and not join:
        raise refusal("role", "A worker cannot run kubeadm init.", "ask for a join")
    given = bounded(settings, "settings")
    if not isinstance(given, dict):
        kind = "text" if isinstance(given, str) else describe(given)
        message = f"settings must be a mapping, but is {kind}."
        raise refusal("settings", message, 'give at least kubernetes_version, as in "1.32.3"')
    variables = {}
    unknown = []
    for key, value in given.items():
        if not str(key).startswith(PREFIX) and lookup(str(key)):
            variables[PREFIX + key] = Located(value, (PREFIX + key,))
        else:
            unknown.append(_unknown(str(key)))
    inventory = build(_hosts(variables, join, role), run={NODE})
    findings = with_offline_identities(inventory, names=False)
    return Single(inventory, JOIN if join else INIT, [*unknown, *findings])
