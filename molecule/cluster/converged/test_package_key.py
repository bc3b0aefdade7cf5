"""A node's copy of the repository's key has expired. Real apt is the judge."""

from pathlib import Path

import pytest
from lab.home import WEB, write

KEYRING = "/etc/apt/keyrings/lockstep-kubernetes.asc"
KEYS = Path(__file__).parents[3] / "tests/cases/keys"
MIRROR = {"lockstep_package_key": "http://192.0.2.1/keys/{minor}.asc"}


@pytest.mark.long
def test_it_is_a_warning_until_a_later_minor_has_a_copy_that_lasts(play, node):
    w1 = node("w1")
    expired, renewed = ((KEYS / f"{name}.asc").read_text() for name in ("expired", "renewed"))
    w1.check_output(f"cp {KEYRING} /root/key; printf %%s %s > {KEYRING}", expired)
    write(WEB / "keys/1.32.asc", expired)
    try:
        run = play("site", "--limit=w1", **MIRROR)
        assert (run.ok, run.changed, run.text.count("warning[package-key] on w1")) == (True, 0, 1), str(run)  # fmt: skip
        assert "valid only until 2024-11-02" in run.text

        write(WEB / "keys/1.34.asc", renewed)
        run = play("site", "--limit=w1", **MIRROR)
        assert (run.ok, run.changed, "warning[package-key]" in run.text) == (True, 1, False), str(run)  # fmt: skip
        assert w1.file(KEYRING).content_string == renewed + expired
        write(WEB / "keys/InRelease", (KEYS / "InRelease").read_text())
        write(WEB / "keys/Packages", "")
        w1.check_output(
            f"echo 'deb [signed-by={KEYRING}] http://192.0.2.1/keys/ /' > /root/keys.list; "
            "apt-get update -oDir::Etc::sourcelist=/root/keys.list -oDir::Etc::sourceparts=- "
            "-oAPT::Get::List-Cleanup=0 -oAPT::Update::Error-Mode=any"
        )
    finally:
        w1.check_output(f"cp /root/key {KEYRING}")
