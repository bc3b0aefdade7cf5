"""Run `ansible-test sanity` on the collection as it is shipped: make sanity

ansible-test passes over links, and plugins/modules is one, so it gets a copy with real files.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import ansible_test

from . import sanity_ignores
from .binaries import CACHE

PROJECT = Path(__file__).resolve().parents[1]
# ansible-test keeps its environments under the home folder.
HOME = CACHE / "ansible-test"


def _provide_pip() -> None:
    """ansible-test downloads a script that installs pip, unless one is saved here.

    Ours takes the same pip from the package index, so that no other host need be reachable.
    """
    source = Path(ansible_test.__path__[0], "_internal/python_requirements.py").read_text()
    for pip in re.findall(r"\bpip='([0-9.]+)'", source):
        files = HOME / f"pip-{pip}"
        if not files.exists():
            uv = PROJECT / ".uv/bin/uv"
            subprocess.run(
                [uv, "pip", "install", "-q", "--target", files, f"pip=={pip}"], check=True
            )
        script = HOME / f".ansible/test/cache/get_pip_{pip.replace('.', '_')}.py"
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(
            "import shutil, sysconfig\n"
            f"shutil.copytree({str(files)!r}, sysconfig.get_path('purelib'), dirs_exist_ok=True)\n"
        )


def _shipped(folder: Path) -> Path:
    build = ["ansible-galaxy", "collection", "build", "--output-path", str(folder), str(PROJECT)]
    subprocess.run(build, check=True)
    shutil.unpack_archive(next(folder.glob("*.tar.gz")), folder / "linked")
    return shutil.copytree(folder / "linked", folder / "ansible_collections/lockstep/kubeadm")


def main(options: list[str]) -> int:
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    core = ".".join(version("ansible-core").split(".")[:2])
    _provide_pip()
    with tempfile.TemporaryDirectory() as folder:
        collection = _shipped(Path(folder))
        ignores = collection / "tests/sanity"
        shutil.rmtree(ignores, ignore_errors=True)
        ignores.mkdir(parents=True)
        (ignores / f"ignore-{core}.txt").write_text(sanity_ignores.text(collection, [python]))
        command = ["ansible-test", "sanity", "--color=no", f"--python={python}", *options]
        environment = {**os.environ, "HOME": str(HOME)}
        return subprocess.run(command, cwd=collection, env=environment, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
