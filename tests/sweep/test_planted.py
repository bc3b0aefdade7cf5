"""The sweep finds each of these faults, when it is planted in the product."""

import re

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.apply import drain, guards
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features import backup
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.membership import tokens
from ansible_collections.lockstep.kubeadm.plugins.module_utils.features.restore import replacement
from ansible_collections.lockstep.kubeadm.plugins.module_utils.job import actions, execution
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.etcd import Etcd
from ansible_collections.lockstep.kubeadm.plugins.module_utils.outcome import Outcome
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine import runner
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.engine.plan import Procedure
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.features.encryption import (
    planner as encryption,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.rolling import order
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.rolling import (
    restart_batch as restart,
)
from simulation import sweep
from simulation.network import ANOTHER_DIES, DIES, LOST
from simulation.procedures import PROCEDURES


def nothing(*_):
    return None


def all_at_once(_minor, edits, *_):
    return [dict(edits)]


def writing_in_check_mode(outcome, change):
    outcome.changes.append(change)
    return True


def last_stages_first(site, needs, out):
    return Procedure(list(encryption._steps(site, "before", needs.staging.after, out, [])))


def never_begun(_request, _machine):
    return execution.JobResult()


# What is replaced, and by what; the procedure and the kind of fault that show it; and the complaint.
PLANTED = {
    "a guard that sees nothing": (guards.RequireHealthyControlPlane, "_faults", nothing, "gate", ANOTHER_DIES, "cost its quorum|was stopped while"),
    "all nodes in one batch": (order, "batches", all_at_once, "gate", None, "was stopped while"),
    "no undo": (actions.WriteFile, "undo", nothing, "crashing-flag", None, "kube-apiserver does not run on cp1"),
    "a key that writes before all can read it": (encryption, "before", last_stages_first, "change-key", None, "cannot read Secrets"),
    "no uncordon": (drain, "uncordon", nothing, "reboot", None, "cordoned|does not finish"),
    "a lock that is never released": (runner, "release", nothing, "restart", None, "lock is left"),
    "a token that is never withdrawn": (tokens.DeleteToken, "serve", nothing, "join-worker", None, "token is left"),
    "a member that stays in etcd": (Etcd, "remove", nothing, "remove-control-plane", None, "etcd has the members"),
    "no snapshot before an upgrade": (backup.SaveUpgradeSnapshot, "serve", nothing, "upgrade", None, "not as wanted"),
    "a report that calls a rollback new": (restart, "_WORDS", restart._WORDS | {"undone": "new"}, "crashing-flag", None, "report says"),
    "a lost answer that counts as no change": (execution.FinishJob, "serve", never_begun, "gate", LOST, "report says"),
    "a restore that forgets it was cut off": (replacement, "_read_manifest", lambda tree, name: tree.read(replacement.manifest(name)) or "", "restore", DIES, "does not finish"),
}  # fmt: skip


def first_complaint(name, kind, faults):
    if kind:
        chosen = [fault for fault in faults if fault.kind == kind]
        for broken in sweep.try_faults(name, "three", chosen).values():
            raise broken
    else:
        sweep.carry_through(PROCEDURES[name], sweep.start_of(name, "three"))


@pytest.mark.thorough
@pytest.mark.parametrize("planted", PLANTED)
def test_it_is_found(planted, monkeypatch):
    owner, attribute, replacement, name, kind, complaint = PLANTED[planted]
    # The cluster to start from is made first, and with no fault it passes.
    faults = sweep.faults_of(name, "three")
    monkeypatch.setattr(owner, attribute, replacement)
    with pytest.raises(sweep.Broken) as broken:
        first_complaint(name, kind, faults)
    assert re.search(complaint, " ".join(broken.value.complaints))


def test_a_check_mode_that_writes_is_found(monkeypatch):
    sweep.start_of("create", "one")
    monkeypatch.setattr(Outcome, "will", writing_in_check_mode)
    with pytest.raises(sweep.Broken, match="Check mode has changed"):
        sweep.try_check_mode("create", "one")
