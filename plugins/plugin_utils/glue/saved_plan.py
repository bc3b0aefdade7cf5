"""The plan as a file: saving it, and holding a run to one that was saved."""

import json

from ...module_utils.disk import write_atomically
from ..cluster.site import Site
from ..output import plan as views
from ..output import secret_digests
from ..output.secret_digests import Key
from .action import Action


def key_of(site: Site) -> Key | None:
    """Return a key that every controller of this cluster has, and that no plan gives away."""
    for name in site.cluster.control_plane:
        facts = site.facts.get(name)
        # This is a digest of admin.conf, which has a private key in it.
        if facts and facts.kubeconfig:
            return Key(f"admin.conf on {name}", facts.kubeconfig)
    return None


def save(action: Action, document: views.PlanJson) -> None:
    """Write the plan where the user asks for it. Never over the expected one, or a second try would pass."""
    path = action.path_in("plan_file")
    if path and path != action.path_in("expect_plan"):
        write_atomically(path, (json.dumps(document, indent=2) + "\n").encode(), 0o600)


def check_and_save(action: Action, plain: views.PlanJson, cluster_key: Key | None) -> None:
    """Refuse a plan that is not the expected one, and else save it."""
    expected = action.path_in("expect_plan")
    if not (expected or action.path_in("plan_file")):
        return
    known = {*action.cluster.control_plane, *action.play_hosts}
    changed = known & {host for step in plain["steps"] for host in step["hosts"]}
    values = secret_digests.hidden_values(map(action.node, changed), action.secrets)
    key = (cluster_key or secret_digests.controller_key()) if values else None
    keyed = views.with_digests(plain, values, key) if key else plain
    if expected:
        place = action.host.place("expect_plan")
        action.report(views.unless_expected(plain, keyed, key, expected, place))
    save(action, keyed)
