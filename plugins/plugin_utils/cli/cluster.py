"""What the commands that read a running cluster share."""

import contextlib
import sys
from argparse import Namespace
from collections.abc import Iterator

from ...module_utils.kube.client import Client
from ...module_utils.observe.gather import Progress, observe
from ...module_utils.observe.observed import Observed
from ..render.templating import fill


def print_rbac(options: Namespace) -> int:
    print(fill("rbac.yaml", command=options.command), end="")
    return 0


@contextlib.contextmanager
def _progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import console, progress

    columns = "Asking the cluster", progress.BarColumn(), progress.MofNCompleteColumn()
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as shown:
        task = shown.add_task("", total=None)
        yield lambda done, total: shown.update(task, completed=done, total=total)


def read(client: Client, options: Namespace) -> Observed:
    with _progress_bar() as progress:
        return observe(client, options.timeout, progress, options.command == "webhooks")
