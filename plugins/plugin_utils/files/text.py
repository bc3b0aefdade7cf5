"""A kubeadm file as people really save it, made into plain YAML with its line numbers kept."""

import codecs
import re
from dataclasses import replace
from typing import NamedTuple

from ...module_utils.findings import Finding, Refusal
from ..model.located import Place

LARGEST = 10_000_000
# Up to this many placeholders are named one by one.
MOST_NAMED = 5
# Stands in for a placeholder while the text is parsed.
STAND_IN = re.compile(r"lockstep0placeholder(\d+)x")
_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32"), (codecs.BOM_UTF32_BE, "UTF-32"),
    (codecs.BOM_UTF16_LE, "UTF-16"), (codecs.BOM_UTF16_BE, "UTF-16"),
)  # fmt: skip
_OPENER = re.compile(
    r"""^(?![ \t]*#)[^\n:]{0,200}?(?:<<-?[ \t]*\\?["']?(\w+)["']?[^\n]*|(```)\w*[ \t]*)$"""
)
# $(NAME) is left alone: that is how a container's arguments name its environment.
_PLACEHOLDER = re.compile(
    r"\{\{[^\n]{0,300}?\}\}|\{%[^\n]{0,300}?%\}|<%[^\n]{0,300}?%>|[$%]\{[^}\n]{1,300}\}|\$[A-Z_][A-Z0-9_]+\b"
    r"|\$\([a-z][^\n]{0,300}\)|<[A-Za-z][\w .-]{0,60}>"
    r"|@@?[A-Z][A-Z0-9_]*@@?|\b__[A-Z][A-Z0-9_]*__\b|%[A-Z][A-Z0-9_]{2,}%"
    # A word in capitals that sed replaces, in the fields where it cannot be a real value.
    r"|(?:(?<=Subnet: )|(?<=Address: )|(?<=Endpoint: )|(?<=sVersion: )|(?<=Port: ))_*[A-Z][A-Z0-9]*_[A-Z0-9_]+"
)
_SHELL_VARIABLE = re.compile(rf"{_PLACEHOLDER.pattern}|\$\w+|`[^`\n]*`")
_CONTROL = re.compile(r"(?:\{[%{]|%\{|<%)[-~]?\s*(?:(if|for|range|with)|(end(?:if|for)?))\b")


class Text(NamedTuple):
    yaml: str
    # What each stand-in replaces.
    placeholders: list[str]
    # The lines that were set aside, by number, because a template decides whether they are there.
    set_aside: dict[int, str]
    # Whether it came in several pieces, each of which may be a file of its own.
    wrapped: bool


def _form(name: str, line: int | None, subject: str, message: str, fix: str) -> Finding:
    return Place("", name, line).warning("file-form", subject, message, fix)


def decode(data: bytes, name: str, out: list[Finding]) -> str:
    if len(data) > LARGEST:
        raise Refusal(f"{name} is larger than 10 MB.", "give the kubeadm file alone")
    encoding = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)
    if not encoding and data[:40].count(0) >= min(len(data), 40) // 2 > 1:
        encoding = "UTF-16-LE" if data[1] == 0 else "UTF-16-BE"
    try:
        text = data.decode(encoding or "utf-8-sig", "replace" if encoding else "strict")
    except UnicodeDecodeError:
        encoding = "Windows-1252"
        text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")
    if encoding:
        message = (
            f"The file is in {encoding}. kubeadm refuses that, or reads only the first document."
        )
        out.append(
            _form(
                name,
                None,
                encoding.removesuffix("-LE").removesuffix("-BE"),
                message,
                "save it as UTF-8",
            )
        )
    # Files that were joined with cat have a mark in the middle.
    return re.sub(r"\r\n?", "\n", text).replace("\n\ufeff", "\n")


def _unwrap(rows: list[str], name: str, out: list[Finding]) -> tuple[list[str], bool] | None:
    """Only the here-documents or fenced blocks that hold Kubernetes YAML, and whether a shell expands them."""
    kept = [""] * len(rows)
    index = 0
    expands = False
    # In cloud-init's file, a script's other documents must not displace those of write_files.
    wanted = (
        "apiVersion: kube" if any(row.startswith("write_files:") for row in rows) else "apiVersion"
    )
    while index < len(rows):
        opener = ("<<" in rows[index] or "```" in rows[index]) and _OPENER.match(rows[index])
        if not opener and rows[index].startswith(("apiVersion:", "kind:")):
            return None
        if opener:
            end = next(
                (
                    i
                    for i in range(index + 1, len(rows))
                    if rows[i].strip() == (opener[1] or opener[2])
                ),
                len(rows),
            )
            body = [
                row.lstrip("\t") if "<<-" in rows[index] else row for row in rows[index + 1 : end]
            ]
            if any(wanted in row for row in body):
                # In a script, the whole document may be indented.
                indent = min(len(row) - len(row.lstrip(" ")) for row in body if row.strip())
                kept[index:end] = ["---", *(row[indent:] for row in body)]
                expands |= bool(opener[1]) and not re.search(r"""<<-?\s*["'\\]""", rows[index])
                wrapper = "here-document" if opener[1] else "code fence"
                out.append(
                    _form(
                        name,
                        index + 1,
                        wrapper,
                        f"The YAML is inside a {wrapper}, which kubeadm cannot read.",
                        "give kubeadm the YAML alone",
                    )
                )
            index = end
        index += 1
    return (kept, expands) if any(kept) else None


def _hollow_documents(rows: list[str], name: str, out: list[Finding]) -> None:
    """kubeadm cuts the file at each ---, and refuses a piece with lines but no content."""
    start = 0
    content = False
    for index, row in enumerate([*rows[: -1 if rows[-1] == "" else None], "---"]):
        if row.startswith("---") and index > start:
            if not content:
                message = "This document has only comments or blank lines, and kubeadm refuses the file for that."
                out.append(
                    _form(
                        name,
                        start + 1,
                        "empty-document",
                        message,
                        "delete it, or the --- next to it",
                    )
                )
            start = index + 1
            content = False
        else:
            content |= bool(row.strip()) and not row.lstrip().startswith(("#", "---", "..."))


def _stand_ins(rows: list[str], name: str, pattern: re.Pattern[str], out: list[Finding]) -> Text:
    found: list[str] = []
    depth = 0
    set_aside = {}
    seen = set()
    for index, row in enumerate(rows):
        if not depth and not re.search(r"[{$<`_@%]", row):
            continue
        code = (
            re.split(r"(?:^|\s)#(?![^'\"]*['\"])", row, maxsplit=1)[0]
            if not row.lstrip().startswith("#")
            else ""
        )
        matches = [
            m
            for m in pattern.finditer(code)
            if not m[0].startswith("<") or re.search(r"[:-] +\S*$", code[: m.start()])
        ]
        for match in (match for match in matches if match[0] not in seen):
            seen.add(match[0])
            message = f"{match[0]} is still a placeholder, so what depends on it was not checked."
            out.append(
                Place("", name, index + 1).warning(
                    "placeholder", match[0], message, "fill in the template, and lint the result"
                )
            )
        alone = (bool(matches) and not pattern.sub("", code).strip()) or code.strip().startswith(
            "{#"
        )
        inside = depth
        depth = max(depth + sum(1 if opens else -1 for opens, _ in _CONTROL.findall(code)), 0)
        if alone or inside or depth:
            rows[index] = ""
            set_aside[index + 1] = code
        elif matches:
            for match in reversed(matches):
                code = (
                    f"{code[: match.start()]}lockstep0placeholder{len(found)}x{code[match.end() :]}"
                )
                found.append(match[0])
            rows[index] = code
    return Text("\n".join(rows), found, set_aside, False)


def summarised(findings: list[Finding]) -> list[Finding]:
    """With one finding in place of many for placeholders."""
    named = [finding for finding in findings if finding.code == "placeholder"]
    if len(named) <= MOST_NAMED:
        return findings
    examples = ", ".join(finding.subject[:60] for finding in named[:3])
    message = (
        f"This is a template with {len(named)} different placeholders, such as {examples}. "
        "What depends on them was not checked."
    )
    others = [finding for finding in findings if finding.code != "placeholder"]
    return [*others, replace(named[0], subject="template", message=message)]


def _plain_spaces(rows: list[str], name: str, out: list[Finding]) -> list[str]:
    """Text from a web page has no-break spaces where YAML needs plain ones."""
    start = re.compile(r"[ \xa0-]*(?:[\w.-]+:[ \xa0]+)?")
    mended = [
        start.sub(lambda found: found[0].replace("\xa0", " "), row, 1) if "\xa0" in row else row
        for row in rows
    ]
    if mended != rows:
        line = next(
            number
            for number, pair in enumerate(zip(rows, mended, strict=True), 1)
            if pair[0] != pair[1]
        )
        message = "The file has no-break spaces, first here. YAML takes them for part of a name."
        out.append(_form(name, line, "no-break-space", message, "replace them with plain spaces"))
    return mended


def as_pasted(data: bytes, name: str) -> str:
    """Any other YAML, where $ and braces mean nothing: only what saving or pasting did is undone."""
    return re.sub(
        r"(?m)^```\w*[ \t]*$",
        "",
        "\n".join(_plain_spaces(decode(data, name, []).split("\n"), name, [])),
    )


def prepare(data: bytes, name: str, out: list[Finding]) -> Text:
    rows = _plain_spaces(decode(data, name, out).split("\n"), name, out)
    if unwrapped := _unwrap(rows, name, out):
        pattern = _SHELL_VARIABLE if unwrapped[1] else _PLACEHOLDER
        return _stand_ins(unwrapped[0], name, pattern, out)._replace(wrapped=True)
    _hollow_documents(rows, name, out)
    return _stand_ins(rows, name, _PLACEHOLDER, out)
