"""Reading the files that are named on the command line."""

import sys
from argparse import Namespace

from ...module_utils.findings import Finding, Refusal
from ..files import reader
from ..files.text import LARGEST
from ..model.located import Place

STANDARD_INPUT = "<stdin>"


def read_files(options: Namespace, unread: list[Finding]) -> list[reader.File]:
    """A file that cannot be read becomes a finding in `unread`, and the others go on."""
    files = []
    for path in dict.fromkeys(options.files):
        name = STANDARD_INPUT if path == "-" else path
        try:
            with open(
                sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-"
            ) as file:
                options.sources[name] = data = file.read(LARGEST + 1)
            files.append(reader.read(data, name))
        except OSError as error:
            fix = (
                "use -i for an inventory"
                if isinstance(error, IsADirectoryError)
                else "check the path"
            )
            unread.append(
                Place("", name).error(
                    "not-checked", "unreadable", f"The file cannot be read: {error.strerror}.", fix
                )
            )
        except Refusal as refusal:
            unread.append(Place("", name).error("not-checked", "limit", refusal.cause, refusal.fix))
    return files
