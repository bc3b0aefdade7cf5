"""The stages of a change of keys that go before or after the ordinary roll."""

from collections.abc import Iterator, Sequence

from ...module_utils.findings import Finding
from ...module_utils.observe.references import ENCRYPTION
from ..compare import reading, shipped
from ..compare.cluster import Needs
from ..compare.encryption import Rewrite, Roll
from ..compare.model import Edit
from ..compare.site import Site
from ..model import keyring
from ..model.config import API_SERVER
from ..run.plan import Procedure, Step
from ..steps.cluster import snapshot
from ..steps.shipped import RewriteAll
from . import reconfigure, safety

_ADVICE = "mend the cause, and run site again to finish. Keep every key in the inventory until then"


def _edits(site: Site, roll: Roll) -> dict[str, list[Edit]]:
    """An API server that has lost its flag already needs no file."""
    found = {}
    for host, text in roll.items():
        member = site.members[host]
        ships = shipped.shipments(member, {keyring.PATH: text})
        if ships and keyring.PATH in reading.as_it_is(member).flags[API_SERVER].get(ENCRYPTION, ()):
            found[host] = [shipped.with_ships(member, API_SERVER, ships, None)]
    return found


def _steps(
    site: Site, name: str, stages: Sequence[Roll | Rewrite], out: list[Finding], mended: list[str]
) -> Iterator[Step]:
    for number, stage in enumerate(stages):
        if isinstance(stage, Rewrite):
            yield RewriteAll(site.layout.leader, stage)
            continue
        edits = _edits(site, stage)
        out += safety.refusals(site, edits, mended)
        restarts = reconfigure.Restarts(site, [], f"-keys-{name}-{number}")
        yield from (restarts.of({host: own}) for host, own in edits.items())
        site = reconfigure.afterwards(site, edits)


def before(site: Site, needs: Needs, out: list[Finding]) -> Procedure:
    steps = list(_steps(site, "before", needs.staging.before, out, []))
    return Procedure([*snapshot(site.leader.host), *steps] if steps else [], _ADVICE)


def after(site: Site, needs: Needs, out: list[Finding]) -> Procedure:
    mended = list(safety.mending(site, needs.edits))
    later = reconfigure.afterwards(site, needs.edits)
    return Procedure(list(_steps(later, "after", needs.staging.after, out, mended)), _ADVICE)
