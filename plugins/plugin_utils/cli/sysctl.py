"""lockstep sysctl"""

import os
import re
from argparse import Namespace
from typing import Any

from ...module_utils.files import Tree
from ...module_utils.findings import Refusal
from ...module_utils.kernel import info, keys
from ...module_utils.kernel.apply import read_wanted
from ...module_utils.kernel.boot.prediction import Prediction
from ...module_utils.kernel.boot.timeline import Timeline
from ..output.table import table
from .options import show


def _row(found: Prediction) -> tuple[str, ...]:
    after = found.value or f"({found.state.replace('-', ' ')})"
    decider = found.decider.step.event.place if found.decider else "-"
    return (
        found.key,
        "-" if found.live is None else found.live,
        after + " (uncertain)" * bool(found.doubts),
        decider,
    )


def run(options: Namespace) -> int:
    if not os.path.isdir(options.root):
        raise Refusal(f"{options.root} is not a folder.", "give --root the top of a system's files")
    names, wanted = [], dict[str, Any]()
    for argument in options.keys:
        name, sign, value = [*re.split(r"(>?=)", argument, maxsplit=1), "", ""][:3]
        key = keys.normalise(name.strip().removeprefix("/proc/sys"))
        if not keys.is_key(key) or (sign == ">=" and not re.fullmatch(r"[-\d ]+", value)):
            raise Refusal(
                f"{argument!r} is not KEY, KEY=VALUE or KEY>=NUMBER.",
                "write it as in vm.max_map_count=262144",
            )
        names.append(key)
        if (
            sign
            and wanted.setdefault(key, setting := {"min": value} if sign == ">=" else value)
            != setting
        ):
            raise Refusal(f"{key} is given two values.", "keep one")
    predictions, findings = info.sysctls(Timeline(Tree(options.root)), names, read_wanted(wanted))
    text = table(("KEY", "NOW", "NEXT BOOT", "DECIDED BY"), [_row(found) for found in predictions])
    return show(options, findings, text, sysctls=[found.as_json() for found in predictions])
