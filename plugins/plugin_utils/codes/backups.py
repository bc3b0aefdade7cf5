"""Findings about backups and restores."""

from .code import Code

CODES = {
    "backup-old": Code(
        "The last backup is older than lockstep_backup_max_days, or a host's timer has missed two snapshots.",
        "Run the playbook lockstep.kubeadm.backup on a schedule. For a timer, see its journal.",
    ),
    "backup-partial": Code(
        "The archive lacks something that a restore needs: etcd's data, or the key of an external CA.",
        "See that their owner keeps them safe, and accept the finding.",
    ),
    "backup-unencrypted": Code(
        "The run has nothing to encrypt a backup with, and the archive would hold every Secret and key in the clear.",
        "Set lockstep_backup_recipients, or give a vault password. "
        "For a plain archive, set lockstep_backup_encrypt: false.",
        allowable=False,
    ),
    "restore-refused": Code(
        "The archive is damaged or another cluster's, its data needs a missing key, or the hosts cannot take it. "
        "Nothing has been stopped.",
        "Do what the finding says.",
        allowable=False,
    ),
    "restore-unfinished": Code(
        "A restore was cut off after it had stopped this host's control plane.",
        "Run the playbook lockstep.kubeadm.restore again.",
        allowable=False,
    ),
}
