"""Going on with a roll that a run has left unfinished.

A change of settings or of the version sees on each node whether that is done. A restart and a reboot
cannot, so they keep a bookmark in the cluster.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from ...module_utils.apply.bookmark import NAME, Bookmark, ReadBookmark, SetBookmark
from ...module_utils.files import digest
from ...module_utils.findings import WARNING, Finding
from ..cluster.site import Site
from ..engine.hosts import Asker
from ..engine.plan import Guard, Step, Summary
from ..engine.run import Run
from ..model.located import listing

# Whoever asks for the same much later has a new reason, and means every node.
_LIFE = 12 * 3600


@dataclass(frozen=True)
class Turn:
    """A step of a roll, and the parts of each host that it does: components, or the whole host."""

    step: Step
    parts: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass
class _MoveBookmark(Step):
    guard = Guard.LOCK
    bookmark: Bookmark | None

    def perform(self, run: Run) -> None:
        run.ask_leader(SetBookmark(run.leader(), self.bookmark))


class _EndEarlierRoll(_MoveBookmark):
    def describe(self) -> Summary:
        return Summary("resume", "End the roll that an earlier run has left unfinished", [])


class Resumption:
    """What an unfinished roll with this task has done."""

    def __init__(self, site: Site, hosts: Asker, task: str) -> None:
        """`task` has all that decides what the roll does, and may hold a secret."""
        # Whoever can read the bookmark could guess that secret, but for the key in admin.conf.
        salt = site.leader.facts.kubeconfig
        task = digest(f"{salt}\n{task}\n{sorted(site.layout.selected)}") or ""
        now = int(site.leader.facts.time)
        stored = hosts.ask(site.layout.leader, ReadBookmark())
        self._site = site
        self._resumes = stored.task == task and 0 <= now - stored.began < _LIFE
        self._bookmark = stored if self._resumes else Bookmark(task, now)
        self._done = set(self._bookmark.done)

    def _entry(self, host: str, part: str) -> str:
        return f"{self._site.members[host].identity.name}/{part}"

    def is_done(self, host: str, part: str) -> bool:
        return self._entry(host, part) in self._done

    def findings(self, passed_over: Iterable[str]) -> Iterator[Finding]:
        if hosts := listing(dict.fromkeys(passed_over)):
            began = datetime.fromtimestamp(self._bookmark.began, UTC)
            message = (
                f"This run goes on with the roll that began at {began:%Y-%m-%d %H:%M} UTC, "
                f"and passes over what that has done on {hosts}."
            )
            fix = f"to begin anew, run `kubectl -n kube-system delete configmap {NAME}`"
            yield Finding("roll-resumed", WARNING, "roll", message, fix)

    def bookmarked(self, turns: Sequence[Turn]) -> Iterator[Step]:
        """Yield each turn's step, and after it a note of what that has done."""
        done = list(self._bookmark.done)
        for turn in turns:
            yield turn.step
            done += [self._entry(host, part) for host, own in turn.parts.items() for part in own]
            if turn is turns[-1]:
                yield _MoveBookmark(None)
            elif turn.parts:
                yield _MoveBookmark(replace(self._bookmark, done=list(done)))
        if self._resumes and not turns:
            yield _EndEarlierRoll(None)
