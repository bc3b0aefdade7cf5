"""The patches in kind's configuration that match none of its documents, and that it drops silently."""

from collections.abc import Iterator

from ...module_utils.findings import Finding
from ..kubernetes.version import V1BETA3, V1BETA4, Version, dotted
from ..model.config import COMPONENT_APIS, KINDS
from ..model.located import listing, nearest
from .document import Patch
from .text import STAND_IN

_SECTIONS = {kind: section for section, kind in KINDS.items()}


def _written_as(kind: str, version: Version | None) -> list[str]:
    """The API versions that kind may write this document in."""
    if api := COMPONENT_APIS.get(_SECTIONS[kind]):
        return [api]
    if not version:
        return [V1BETA3, V1BETA4]
    if version.minor < (1, 23):
        return ["kubeadm.k8s.io/v1beta2"]
    return [V1BETA3 if version.minor < (1, 36) else V1BETA4]


def dropped(patch: Patch, version: Version | None) -> Iterator[Finding]:
    if STAND_IN.search(patch.kind + patch.api):
        return
    if patch.kind not in _SECTIONS:
        guess = nearest(patch.kind, _SECTIONS)
        message = f"kind writes no document of the kind {patch.kind!r}, and drops this patch without a word."
        fix = f"did you mean {guess}?" if guess else f"give it one of {listing(_SECTIONS)}"
        yield patch.place.warning("value-risky", patch.kind or "kind", message, fix)
    elif patch.api and patch.api not in (apis := _written_as(patch.kind, version)):
        when = f" for {dotted(version.minor)}" if version else ""
        message = (
            f"kind writes {patch.kind} as {' or '.join(apis)}{when}, and drops this patch for "
            f"{patch.api} without a word."
        )
        yield patch.place.warning(
            "value-risky", patch.api, message, f"write the patch for {apis[0]}"
        )
