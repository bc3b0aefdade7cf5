"""An audit as one HTML page that loads nothing else."""

import base64
import hashlib
import os
import re
from collections import Counter

import jinja2
from markupsafe import Markup

from ...module_utils.disk import write_atomically
from ...module_utils.findings import NOTE
from ..output import report
from ..render.templating import FOLDER
from .matrix import ODD, OK, UNVERIFIED
from .result import Audit

_TEMPLATES = FOLDER / "report"


def _node_states(audit: Audit) -> dict[str, str]:
    states = dict.fromkeys((node.name for node in audit.observed.nodes), OK)
    for matrix in filter(None, (audit.components, audit.hosts)):
        for column in matrix.columns:
            for node in column.nodes:
                states[node] = max(
                    states.get(node, OK), column.state, key=(OK, UNVERIFIED, ODD).index
                )
    for finding in audit.findings:
        if finding.host and finding.severity != NOTE and states.get(finding.host, OK) == OK:
            states[finding.host] = UNVERIFIED if finding.code == "unverified" else ODD
    states.pop("?", None)
    return dict(
        sorted(states.items(), key=lambda pair: re.sub(r"\d+", lambda n: n[0].zfill(9), pair[0]))
    )


def html(audit: Audit) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    own = {kind: (_TEMPLATES / f"page.{kind}").read_text("utf-8") for kind in ("css", "js")}
    nodes = _node_states(audit)
    text = environment.get_template("page.html.j2").render(
        audit=audit,
        summary=report.summary(audit.findings),
        verdict="error"
        if report.exit_code(audit.findings)
        else "warning"
        if report.exit_code(audit.findings, True)
        else "ok",
        findings=report.folded(audit.findings),
        nodes=nodes,
        node_counts=Counter(nodes.values()),
        webhooks=[verdict.as_json() for verdict in audit.webhooks],
        own={kind: Markup(text) for kind, text in own.items()},
        # The browser runs only these, whatever else might get into the page.
        digests={
            k: base64.b64encode(hashlib.sha256(t.encode()).digest()).decode()
            for k, t in own.items()
        },
    )
    return text.encode("utf-8", "backslashreplace").decode()


def save(path: str, text: str, mode: int = 0o600) -> None:
    """For its owner alone, since it lists a cluster's weak spots, unless an older one says otherwise."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "w", encoding="utf-8") as stream:  # Such as /dev/stdout.
            stream.write(text)
    else:
        mode = os.stat(path).st_mode & 0o777 if os.path.exists(path) else mode
        write_atomically(os.path.realpath(path), text.encode(), mode)
