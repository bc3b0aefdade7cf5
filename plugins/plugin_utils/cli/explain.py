"""lockstep explain"""

import textwrap
from argparse import Namespace

from ...module_utils.findings import Refusal
from ..codes import all_codes
from ..model.located import nearest
from .options import show


def run(options: Namespace) -> int:
    if options.code and options.code not in all_codes():
        guess = nearest(options.code, all_codes())
        raise Refusal(
            f"There is no code {options.code}.",
            f"did you mean {guess}?" if guess else "`lockstep explain` lists them",
        )
    chosen = {options.code: all_codes()[options.code]} if options.code else all_codes()
    paragraphs = (
        [f"{options.code}", *(textwrap.fill(p, 88) for p in all_codes()[options.code].paragraphs())]
        if options.code
        else []
    )
    text = "\n\n".join(paragraphs) or "\n".join(all_codes())
    return show(
        options, [], text, codes=[{"code": name, **code._asdict()} for name, code in chosen.items()]
    )
