"""The plan as a file: saving it, and holding a run to one that was saved."""

from ..output import plan as views
from ..output import secret_digests
from ..output.secret_digests import Key
from .site import SiteAction


def _key(action: SiteAction) -> Key:
    """Return a key that every controller of this cluster has, and that no plan gives away."""
    for name in action.cluster.control_plane:
        facts = action.facts(name)
        # This is a digest of admin.conf, which has a private key in it.
        if facts and facts.kubeconfig:
            return Key(f"admin.conf on {name}", facts.kubeconfig)
    return secret_digests.controller_key()


def check_and_save(action: SiteAction, plain: views.PlanJson) -> None:
    """Refuse a plan that is not the expected one, and else write it where the user asks for it."""
    expected = action.path_in("expect_plan")
    if not (expected or action.path_in("plan_file")):
        return
    known = {*action.cluster.control_plane, *action.variables["ansible_play_hosts_all"]}
    changed = known & {host for step in plain["steps"] for host in step["hosts"]}
    values = secret_digests.hidden_values(map(action.node, changed), action.secrets)
    key = _key(action) if values else None
    keyed = views.with_digests(plain, values, key) if key else plain
    if expected:
        place = action.host.place("expect_plan")
        action.report(views.unless_expected(plain, keyed, key, expected, place))
    action.save_plan(keyed)
