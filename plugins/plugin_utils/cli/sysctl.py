"""lockstep sysctl"""

from argparse import Namespace

from ...module_utils.kernel.boot.prediction import Prediction
from ...module_utils.kernel.info import ask
from ..output.table import table
from .options import show


def _row(found: Prediction) -> tuple[str, ...]:
    after = found.value or f"({found.state.replace('-', ' ')})"
    decider = found.decider.step.event.place if found.decider else "-"
    return (
        found.key,
        "-" if found.live is None else found.live,
        f"{after} (uncertain)" if found.doubts else after,
        decider,
    )


def run(options: Namespace) -> int:
    answer = ask(options.keys, options.root)
    rows = [_row(found) for found in answer.predictions]
    text = table(("KEY", "NOW", "NEXT BOOT", "DECIDED BY"), rows)
    return show(options, answer.findings, text, **answer.as_json())
