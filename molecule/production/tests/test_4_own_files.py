"""Files that the user ships, and changes that would cut pods off."""

import base64
import json

import pytest

API, CLEAR, PLANES = "kube-apiserver", "identity", ("cp1", "cp2", "cp3")
ISSUER, OTHER = "https://kubernetes.default.svc.cluster.local", "https://issuer.example"
OWN = {
    "lockstep_hardening": "none",
    "lockstep_control_plane_files": {},
    "lockstep_extra_args": {
        API: {
            "shutdown-watch-termination-grace-period": "2s",
            "admission-control-config-file": "/etc/own/admission.yaml",
            "encryption-provider-config": "/etc/own/keys.yaml",
            "audit-policy-file": "/etc/own/audit.yaml",
            "audit-log-path": "/var/log/own/audit.log",
        }
    },
    "lockstep_cluster_configuration": {
        "apiServer": {
            "extraVolumes": [
                {"name": "own", "hostPath": "/srv/own", "mountPath": "/etc/own", "readOnly": True}
            ]
        }
    },
    "lockstep_extra_args__issuers": {API: {"service-account-issuer": [ISSUER, OTHER]}},
}


def keys(*names, filler=b"!"):
    def provider(name):
        key = {"name": name, "secret": base64.b64encode(name.encode().ljust(32, filler)).decode()}
        return {name: {}} if name == CLEAR else {"secretbox": {"keys": [key]}}

    resources = [{"resources": ["secrets"], "providers": list(map(provider, names))}]
    return {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": resources,
    }


def audit_policy(**rule):
    return {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "None", **rule}]}


def pod_security(level):
    api = "pod-security.admission.config.k8s.io/v1"
    exempt = {"namespaces": ["kube-system", "lab-network"]}
    return {
        "apiVersion": api,
        "kind": "PodSecurityConfiguration",
        "defaults": {"enforce": level},
        "exemptions": exempt,
    }


@pytest.fixture
def put(node):
    def write(name, content, hosts=PLANES):
        for host in hosts:
            node(host).check_output(
                "umask 077; mkdir -p /srv/own; echo %s > %s",
                json.dumps(content),
                f"/srv/own/{name}",
            )

    return write


def test_a_new_issuer_alone_is_refused_with_the_safe_way(refused):
    text = refused(lockstep_extra_args__issuers={API: {"service-account-issuer": OTHER}})
    assert f"run site with service-account-issuer: [{ISSUER}, {OTHER}]" in text


def test_a_key_file_that_one_node_lacks_is_refused_before_any_restart(put, refused):
    plugins = [{"name": "PodSecurity", "path": "pods.yaml"}]
    put(
        "admission.yaml",
        {
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "AdmissionConfiguration",
            "plugins": plugins,
        },
    )
    put("pods.yaml", pod_security("baseline"))
    put("audit.yaml", audit_policy())
    put("keys.yaml", keys(CLEAR, "new"), PLANES[:2])
    assert "/srv/own/keys.yaml: error[file-missing] on cp3" in refused(**OWN)


def test_the_users_own_files_take_over_and_the_inventorys_go(put, site, node, probe):
    put("keys.yaml", keys(CLEAR, "new"))
    # The user's policy records nothing.
    site(consent=["hardening", "audit-log"], **OWN)
    assert [node(name).file("/etc/kubernetes/lockstep").listdir() for name in PLANES] == [[]] * 3


def test_three_different_keys_are_found(put, refused, audit):
    put("keys.yaml", keys(CLEAR, "new", filler=b"2"), ["cp2"])
    put("keys.yaml", keys(CLEAR, "new", filler=b"3"), ["cp3"])
    assert "has 3 contents: one on cp1; one on cp2; one on cp3" in refused()
    assert ("file-differs", "encryption-provider-config", None) in audit()["found"]


def test_a_new_key_in_first_place_is_refused_with_the_step_between(put, refused):
    put("keys.yaml", keys("newer", CLEAR, "new"))
    assert "put newer in second place and run site" in refused()


def test_a_typo_in_the_audit_policy_stops_any_restart(put, refused):
    put("keys.yaml", keys(CLEAR, "new", "newer"))
    put("audit.yaml", audit_policy(omitStages=["RequestRecieved"]), ["cp2"])
    assert "RequestRecieved" in refused(lockstep_extra_args__other={API: {"event-ttl": "2h"}})
    assert "RequestRecieved" in refused("certificates")
    put("audit.yaml", audit_policy())


def test_an_edited_file_is_a_pending_restart_that_site_makes(
    put, audit, site, try_privileged, kubectl, converged, probe
):
    """The new issuer begins to sign in the same run."""
    put("pods.yaml", pod_security("privileged"))
    assert audit()["found"] >= {("restart-pending", API, name) for name in PLANES}
    site(lockstep_extra_args__issuers={API: {"service-account-issuer": [OTHER, ISSUER]}})
    assert all("created" in answer for answer in try_privileged())
    claims = base64.urlsafe_b64decode(kubectl("create", "token", "default").split(".")[1] + "==")
    assert json.loads(claims)["iss"] == OTHER
    converged()


def test_the_last_check_and_the_audit_find_tokens_that_are_cut_off(play, audit):
    unsafe = {
        "lockstep_allow": ["change-unsafe"],
        "lockstep_extra_args__issuers": {API: {"service-account-issuer": "https://third.example"}},
    }
    done = play("site", **unsafe)
    assert (done.ok, "error[token-refused]" in done.text) == (False, True), str(done)
    assert ("token-refused", "kube-proxy", "w1") in audit()["found"]


def test_a_running_cluster_is_hardened_and_its_kubelets_get_certificates(
    site, node, kubectl, served, probe
):
    """It also accepts the former issuers again."""
    for name in (*PLANES, "w1"):
        node(name).check_output("rm /var/lib/kubelet/pki/kubelet-server-*")
    issuers = {API: {"service-account-issuer": ["https://third.example", OTHER, ISSUER]}}
    site(lockstep_hardening="cis", lockstep_extra_args__issuers=issuers)
    for name in (*PLANES, "w1"):
        assert served(name, 10250).issuer.rfc4514_string() == "CN=kubernetes"
        assert kubectl("get", "--raw", f"/api/v1/nodes/{name}/proxy/healthz") == "ok"
