"""A renewal and a restore with one control-plane node. The scenario lifetime has more."""

PORTS = [("cp1", 6443), ("cp1", 2379), ("cp1", 2380), ("cp1", 10250), ("w1", 10250)]
UPGRADED = {"lockstep_kubernetes_version": "1.33.4", "lockstep_settle_seconds": 1}


def test_each_port_serves_a_new_certificate(play, served):
    before = [served(*port).not_valid_after_utc for port in PORTS]
    run = play("certificates", **UPGRADED)
    assert run.ok, str(run)
    assert all(served(*p).not_valid_after_utc > old for p, old in zip(PORTS, before, strict=True))


def test_a_deleted_secret_comes_back(play, kubectl, tmp_path):
    kubectl("create", "secret", "generic", "kept", "--from-literal=a=b")
    (tmp_path / "password").write_text("open sesame\n")
    vault = f"--vault-password-file={tmp_path}/password"
    run = play("backup", vault, lockstep_backup_dir=f"{tmp_path}/backups", **UPGRADED)
    assert run.ok, str(run)
    (archive,) = (tmp_path / "backups").iterdir()
    kubectl("delete", "secret/kept")

    run = play(
        "restore", vault, lockstep_restore=str(archive), lockstep_confirm="192.0.2.11", **UPGRADED
    )
    assert run.ok, str(run)
    assert kubectl("get", "secret/kept", "-ojson")["data"] == {"a": "Yg=="}
