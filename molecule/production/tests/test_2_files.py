"""The inventory's own files."""

API = "kube-apiserver"
POLICY = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy"}


def policy(rule):
    return {
        "lockstep_extra_args__audit": {
            API: {"audit-policy-file": {"content": POLICY | {"rules": [rule]}}}
        }
    }


def test_an_edited_admission_file_is_in_force_on_every_api_server(site, try_privileged, probe):
    assert all("created" in answer for answer in try_privileged())
    site(enforced="baseline")
    assert all("violates PodSecurity" in answer for answer in try_privileged())


def test_a_broken_file_is_refused_before_any_restart(refused, probe):
    assert "rules[0].level has 'Metadta'" in refused(**policy({"level": "Metadta"}))
    # Where lint is overruled, the API server's own binary has the last word.
    overruled = {"lockstep_allow": ["value-invalid"]}
    text = refused(**policy({"level": "Metadata", "omitStages": ["Nope"]}), **overruled)
    assert "error[change-rejected]" in text
    assert "omitStages" in text
    assert "enforce: must be one of" in refused(enforced="basline", **overruled)


def test_a_bad_file_that_no_rehearsal_finds_is_rolled_back(play, node, try_privileged, probe):
    """The rehearsal leaves the egress selector out."""
    bad = {"apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration"}
    flag = {
        "egress-selector-config-file": {"content": bad | {"egressSelections": [{"name": "nope"}]}}
    }
    before = node("cp1").check_output("sha256sum /etc/kubernetes/lockstep/*")
    done = play("site", enforced="privileged", lockstep_extra_args__egress={API: flag})
    assert (done.ok, "cp1: rolled back" in done.text) == (False, True), str(done)
    assert node("cp1").check_output("sha256sum /etc/kubernetes/lockstep/*") == before
    assert all("violates PodSecurity" in answer for answer in try_privileged())
