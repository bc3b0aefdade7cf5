"""The lab's folder, and the helpers that all of its parts use."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

HOME = Path("/var/tmp/lockstep-lab")
# What is built once, and what lasts only until `down`.
BUILT = HOME / "built"
RUNNING = HOME / "running"
KEY = BUILT / "id_ed25519"
SSH_CONFIG = RUNNING / "ssh_config"
WEB = RUNNING / "web"
USER = "deploy"


def run(*command: object, check: bool = True, cwd: Path | None = None) -> str:
    words = list(map(str, command))
    done = subprocess.run(
        words, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False, cwd=cwd
    )
    if check and done.returncode:
        raise RuntimeError(f"{' '.join(words)}: {done.stderr.strip()[-3000:]}")
    return done.stdout


def write(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(mode)


def remove(path: Path) -> None:
    run("rm", "-rf", "--one-file-system", path)


@contextlib.contextmanager
def building(folder: Path) -> Iterator[Path]:
    """A folder that gets its name only when it is complete."""
    partial = folder.with_name(f"{folder.name}.partial")
    remove(partial)
    partial.mkdir(parents=True)
    yield partial
    shutil.move(partial, folder)


def wait_for(condition: Callable[[], object], what: str, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.5)


def start_daemon(name: str, *command: object) -> None:
    with (RUNNING / f"{name}.log").open("w") as log:
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    write(RUNNING / f"{name}.pid", str(process.pid))


def stop_daemons() -> None:
    for file in RUNNING.glob("*.pid"):
        pid = int(file.read_text())
        # The number may belong to another process by now.
        with contextlib.suppress(OSError):
            if str(HOME) in Path(f"/proc/{pid}/cmdline").read_text():
                os.kill(pid, signal.SIGKILL)
