"""The stages of a change of keys that go before or after the ordinary roll."""

from collections.abc import Iterator, Sequence

from ....module_utils.findings import Finding
from ....module_utils.observe.references import ENCRYPTION
from ...cluster import reading, shipped
from ...cluster.encryption import Rewrite, Roll
from ...cluster.model import Edit
from ...cluster.needs import Needs
from ...cluster.site import Site
from ...engine.plan import Procedure, Step
from ...model import keyring
from ...model.config import API_SERVER
from ...rolling import safety
from ...rolling.restarts import (
    Restarts,
    afterwards,
)
from ...rolling.steps import snapshot
from .steps import RewriteAll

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
        restarts = Restarts(site, [], f"-keys-{name}-{number}")
        yield from (restarts.of({host: own}) for host, own in edits.items())
        site = afterwards(site, edits)


def before(site: Site, needs: Needs, out: list[Finding]) -> Procedure:
    steps = list(_steps(site, "before", needs.staging.before, out, []))
    return Procedure([*snapshot(site.leader.host), *steps] if steps else [], _ADVICE)


def after(site: Site, needs: Needs, out: list[Finding]) -> Procedure:
    mended = list(safety.mending(site, needs.edits))
    later = afterwards(site, needs.edits)
    return Procedure(list(_steps(later, "after", needs.staging.after, out, mended)), _ADVICE)
