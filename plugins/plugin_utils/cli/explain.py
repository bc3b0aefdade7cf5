"""lockstep explain"""

import textwrap
from argparse import Namespace

from ...module_utils.findings import Refusal
from ..codes import CODES
from ..model.located import nearest
from .options import show


def run(options: Namespace) -> int:
    if options.code and options.code not in CODES:
        guess = nearest(options.code, CODES)
        raise Refusal(
            f"There is no code {options.code}.",
            f"did you mean {guess}?" if guess else "`lockstep explain` lists them",
        )
    chosen = {options.code: CODES[options.code]} if options.code else CODES
    paragraphs = (
        [f"{options.code}", *(textwrap.fill(p, 88) for p in CODES[options.code].paragraphs())]
        if options.code
        else []
    )
    text = "\n\n".join(paragraphs) or "\n".join(CODES)
    return show(
        options, [], text, codes=[{"code": name, **code._asdict()} for name, code in chosen.items()]
    )
