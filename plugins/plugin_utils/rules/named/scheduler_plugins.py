"""Rules for the plugins that a profile of the scheduler enables and disables."""

from collections.abc import Iterator

from ....module_utils.findings import Finding
from ...kubernetes import schemas
from ...model.located import listing, nearest
from ..setting import patched
from .field import Field, Reader, unique

_EVERY_POINT = "multiPoint"
# The scheduler needs a plugin at each of these, and has only one to offer.
_NEEDED = {"queueSort": "PrioritySort", "bind": "DefaultBinder"}


def _names(plugins: Field) -> set[str]:
    return {name.text for name in plugins.each("name")}


def is_stock(reader: Reader) -> bool:
    """Whether the plugins are surely the known ones. A patch may bring another image."""
    return reader.is_measured and not (reader.flags and patched(reader.flags.config))


def is_loaded(name: str, plugins: Field) -> bool:
    """Whether a default plugin is left in the profile."""
    enabled = any(name in _names(plugins[point]["enabled"]) for point in plugins.value or ())
    return enabled or not {name, "*"} & _names(plugins[_EVERY_POINT]["disabled"])


def _enabled(name: Field, point: str) -> Iterator[Finding]:
    known = schemas.scheduler_plugins(name.reader.minor)
    sure = is_stock(name.reader)
    if name.text not in known:
        guess = nearest(name.text, known)
        fix = f"did you mean {guess}?" if guess else "take it out"
        yield name.refused(f"has {name.shown}, which is no plugin of this version", fix, sure)
    elif point not in (_EVERY_POINT, *known[name.text]):
        fix = f"move it to {_EVERY_POINT}; it serves {listing(known[name.text], 9)}"
        yield name.refused(f"has {name.shown}, which is no plugin for {point}", fix, sure)


def check(plugins: Field) -> Iterator[Finding]:
    known = schemas.scheduler_plugins(plugins.reader.minor)
    everywhere = plugins[_EVERY_POINT]
    for point in plugins.value or ():
        names = plugins[point]["enabled"].each("name")
        yield from (finding for name in names for finding in _enabled(name, point))
        yield from unique(names)
        for name in plugins[point]["disabled"].each("name"):
            if name.text not in (*known, "*") and (guess := nearest(name.text, known)):
                yield name.risky("is no plugin, so nothing is disabled", f"did you mean {guess}?")
    for point, plugin in _NEEDED.items():
        by_default = not {plugin, "*"} & _names(everywhere["disabled"])
        offered = by_default or plugin in _names(everywhere["enabled"])
        kept = offered and not {plugin, "*"} & _names(plugins[point]["disabled"])
        foreign = _names(everywhere["enabled"]) - known.keys()
        if not (kept or foreign or plugins[point]["enabled"].value):
            yield plugins.conflict(f"leaves no plugin for {point}", f"enable {plugin}")


def one_queue(profiles: Field) -> Iterator[Finding]:
    """All profiles share one queue."""

    def entries(sort: Field) -> list[list[tuple[str, int]]]:
        return [
            [(plugin["name"].text, plugin["weight"].value or 0) for plugin in sort[part]]
            for part in ("enabled", "disabled")
        ]

    sorts = [plugins["queueSort"] for plugins in profiles.each("plugins")]
    for sort in sorts[1:]:
        if entries(sort) != entries(sorts[0]):
            yield sort.conflict(f"differs from {sorts[0]}", "make it the same in every profile")
