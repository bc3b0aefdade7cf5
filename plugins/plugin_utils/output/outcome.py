"""The few lines that end a run."""

from collections.abc import Iterator, Mapping, Sequence

from ...module_utils.observe import workloads
from ..cluster.health import CORDONED, IN_MAINTENANCE
from ..engine.plan import Summary, Verification
from ..model.located import listing
from ..rules.gates import word


def changed(done: Sequence[Summary]) -> Iterator[str]:
    """All restarts share a line, and so do all joins."""
    kinds: dict[str, list[Summary]] = {}
    for summary in done:
        kinds.setdefault(
            summary.kind if summary.kind in ("reconfigure", "join") else summary.title, []
        ).append(summary)
    lines = []
    for kind, summaries in kinds.items():
        hosts = listing(dict.fromkeys(host for summary in summaries for host in summary.hosts))
        components = listing(
            dict.fromkeys(name for summary in summaries for name in summary.restarts), 9
        )
        joint = {
            "reconfigure": f"Restart {components} on {hosts}",
            "join": f"Run kubeadm join on {hosts}",
        }
        lines.append(joint.get(kind, kind))
    yield from _row("Done", lines or ["Nothing needed to change"])


def _row(name: str, lines: Sequence[str]) -> Iterator[str]:
    for number, line in enumerate(lines):
        yield f"{'' if number else f'{name}:':<12}{line}"


def cluster(
    endpoint: str,
    kubeconfig: str,
    found: Verification,
    gates: Mapping[str, bool],
    traffic: str = "",
) -> Iterator[str]:
    late = [host for host, ready in found.ready.items() if not ready]
    nodes = f"{listing(found.ready)}: " + (f"{listing(late)} not Ready" if late else "Ready")
    silent = {
        (f.host, f.subject)
        for f in found.findings
        if f.code not in (workloads.CODE, CORDONED, IN_MAINTENANCE)
    }
    verified = [
        f"{found.processes} processes run with the settings of their files and of the inventory"
    ]
    if silent:
        verified = [
            f"{found.processes} processes were asked, with {len(silent)} exceptions that are accepted or shown above"
        ]
    elif gates:
        verified.append("with " + listing((f"{name}={word(on)}" for name, on in gates.items()), 8))
    if found.token_accepted:
        verified.append(f"a token from before works on {found.token_accepted} of the API servers")
    yield from _row("Endpoint", [endpoint])
    yield from _row("Kubeconfig", [kubeconfig])
    yield from _row("Nodes", [nodes])
    yield from _row("Verified", [*verified, traffic] if traffic else verified)


def left_out(in_play: Sequence[str], found: Verification) -> Iterator[str]:
    """Name the hosts of the play that the last check says nothing about."""
    if hosts := [host for host in in_play if host not in found.ready]:
        yield from _row("Not read", [listing(hosts)])
