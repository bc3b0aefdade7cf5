"""Lint against the real kube-apiserver and kube-scheduler, on valid files with seeded changes.

Each component starts in an empty network namespace. LOCKSTEP_FILE_CHANGES is the number of changes
for each kind and version, and LOCKSTEP_SEED chooses others. `pytest -s` prints the counts.
LOCKSTEP_VERDICTS names a folder that keeps what the binaries said, for the next run.
"""

import os
from collections import Counter
from itertools import zip_longest

import named_files
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import sandbox
from named_files import FLAGS
from named_judges import Judges

COUNT = int(os.environ.get("LOCKSTEP_FILE_CHANGES", "2"))
SEED = os.environ.get("LOCKSTEP_SEED", "1")


def starts(errors):
    """The files in groups for one start each. Only those that lint passes are likely to share one."""
    passed = {kind: [] for kind in FLAGS if kind != "scheduler"}
    for (kind, text), found in errors.items():
        if found or kind == "scheduler":
            yield {kind: text}
        else:
            passed[kind].append(text)
    for texts in zip_longest(*passed.values()):
        yield {kind: text for kind, text in zip(passed, texts, strict=True) if text}


def test_no_error_on_a_file_that_is_accepted_and_one_on_those_refused(
    version, programs, tmp_path, monkeypatch
):
    # Go then spends less on a process that lives for a moment.
    monkeypatch.setenv("GOGC", "off")
    monkeypatch.setenv("GOMAXPROCS", "1")
    # On a busy machine, one that is slow to refuse must not count as one that accepts.
    monkeypatch.setattr(sandbox, "_PATIENCE", 45)
    judges, titles = Judges(version, programs, tmp_path), {}
    for kind in FLAGS:
        titles[kind, yaml.dump(named_files.valid(kind, judges.minor, tmp_path))] = "unchanged"
        changes = named_files.changed(kind, judges.minor, tmp_path, SEED, COUNT)
        titles |= {(kind, text): title for text, title in changes.items()}
    errors = {case: judges.lint(*case) for case in titles}
    new = {case: found for case, found in errors.items() if not judges.verdict_file(*case).exists()}
    for texts in starts(new):
        judges.ask(texts)
    counts = {kind: Counter() for kind in FLAGS}
    for (kind, text), found in errors.items():
        title, complaint = titles[kind, text], judges.verdict_file(kind, text).read_text()
        if title == "unchanged":
            assert (complaint, found) == ("", [])
            continue
        verdict = (("accepted", "false alarm"), ("missed", "caught"))[bool(complaint)][bool(found)]
        counts[kind][verdict] += 1
        if verdict in ("false alarm", "missed"):
            print(f"{version} {kind} {verdict}: {title}: {complaint or found}")
    for kind, own in counts.items():
        print(f"{version} {kind} total: {dict(own)}", flush=True)
    assert {kind for kind, own in counts.items() if own["false alarm"]} == set()
    for own in counts.values():
        assert own["missed"] <= max(1, 0.05 * (own["missed"] + own["caught"]))
    assert sum(own["caught"] for own in counts.values())
