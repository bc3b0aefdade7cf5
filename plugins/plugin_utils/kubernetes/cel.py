"""Faults in a CEL expression that show in its tokens. Types and functions are left to the compiler."""

import re
from collections.abc import Sequence

BOOLEAN = "bool"
_TOKEN = re.compile(
    r"""(?P<space>\s+|//[^\n]*)"""
    r"""|(?P<text>(?i:b?r|rb)(?:'''.*?'''|\"\"\".*?\"\"\"|'[^'\n]*'|"[^"\n]*")"""
    r"""|[bB]?(?:'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\"|'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"))"""
    r"""|(?P<number>0[xX][0-9a-fA-F]+[uU]?|(?:\d*\.\d+|\d+)(?:[eE][-+]?\d+)?[uU]?)"""
    r"""|(?P<name>[A-Za-z_]\w*|`[^`\n]+`)"""
    r"""|(?P<sign>&&|\|\||[=!<>]=|\.\?|[-+*/%<>!?:,.()\[\]{}])"""
    r"""|(?P<stray>.)""",
    re.DOTALL | re.ASCII,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
# Constants, types, and the namespaces of functions.
_BUILT_IN = (
    "true", "false", "null", "bool", "bytes", "double", "dyn", "int", "list", "map", "null_type",
    "optional_type", "string", "type", "uint", "base64", "cel", "format", "google", "ip", "kubernetes",
    "lists", "math", "net", "optional", "regex", "sets", "strings",
)  # fmt: skip
_LONGEST = 100_000

Token = tuple[str, str]


def _tokens(expression: str) -> list[Token]:
    """Each with its kind. The word `in` is a sign."""
    found = ((str(match.lastgroup), match[0]) for match in _TOKEN.finditer(expression))
    return [("sign" if text == "in" else kind, text) for kind, text in found if kind != "space"]


def _syntax(tokens: Sequence[Token]) -> str:
    """Operands and operators must take turns, and brackets must pair."""
    open_brackets: list[str] = []
    wants_operand = True
    previous = ""
    for kind, text in tokens:
        if kind == "stray":
            return "a quote is not closed" if text in "'\"" else f"{text} is no operator"
        if kind != "sign":
            fits = wants_operand and (kind == "name" or previous not in (".", ".?"))
            wants_operand = False
        elif text in _CLOSERS:
            open_brackets.append(_CLOSERS[text])
            fits = True
            wants_operand = True
        elif text in _CLOSERS.values():
            paired = bool(open_brackets) and open_brackets.pop() == text
            fits = paired and (not wants_operand or previous in (*_CLOSERS, ","))
            wants_operand = False
        else:
            is_prefix = text in ("!", "-", ".") or (text == "?" and previous in ("[", "{", ","))
            fits = is_prefix if wants_operand else text != "!"
            wants_operand = True
        if not fits:
            return f"{text if kind == 'sign' else f'a {kind}'} is out of place"
        previous = text
    return "it is not complete" if wants_operand or open_brackets else ""


def _undeclared(tokens: Sequence[Token], variable: str) -> str:
    """A macro such as exists(x, ...) declares the names that it begins with."""
    texts = ["", *(text for _kind, text in tokens), ""]
    declared = {variable, *_BUILT_IN}
    for index, (kind, text) in enumerate(tokens, 1):
        before = texts[index - 1]
        after = texts[index + 1]
        if kind == "name" and after == "(" and text[0].isupper():
            return f"{text[:60]} is no function"
        if kind != "name" or before in (".", ".?") or after in ("(", "{"):
            continue
        if after == "," and before in ("(", ","):
            declared.add(text)
        elif text not in declared and not (after == ":" and before in ("{", ",")):
            return f"{text[:60]} is not declared"
    return ""


def fault(expression: str, variable: str, result: str = "") -> str:
    """What the compiler is sure to refuse in an expression of one variable, or nothing."""
    if len(expression) > _LONGEST:
        return "it is too long"
    tokens = _tokens(expression)
    if found := _syntax(tokens) or _undeclared(tokens, variable):
        return found
    if result == BOOLEAN and len(tokens) == 1 and tokens[0][1] not in ("true", "false"):
        return "its value is not true or false"
    return ""


def fields_of(expression: str, variable: str) -> set[str]:
    """The fields that it selects with a dot."""
    texts = ["", *(text for _kind, text in _tokens(expression[:_LONGEST])), ""]
    return {
        name
        for before, owner, dot, name, after in zip(*(texts[n:] for n in range(5)), strict=False)
        if owner == variable and dot in (".", ".?") and before not in (".", ".?") and after != "("
    }
