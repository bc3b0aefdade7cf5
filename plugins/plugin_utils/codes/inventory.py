"""Findings about an inventory's variables."""

from .code import Code

CODES = {
    "variable-unknown": Code(
        "A variable begins with lockstep_ and is none of Lockstep's. A misspelt one would be ignored silently.",
        "Correct the name, or give your own variables another prefix.",
    ),
    "variable-invalid": Code(
        "A variable has a value of the wrong kind. YAML reads a bare 1.30 as a number, and off or no as false.",
        "Write what the finding asks for; quotes keep text as text.",
        allowable=False,
    ),
    "variable-conflict": Code(
        "Two variables say different things, or one that holds for the whole cluster differs between hosts.",
        "Keep one of the two places that the finding names.",
        allowable=False,
    ),
}
