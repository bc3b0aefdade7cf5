"""Runs the collection's own playbooks and action plugins, with this file in Ansible's place."""

import functools
import importlib
import json
import re
from types import SimpleNamespace

import jinja2
import yaml
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from support import PROJECT, inventory

from . import Unmodelled

_PREFIX = "lockstep.kubeadm."
_JINJA = jinja2.Environment(undefined=jinja2.ChainableUndefined)
_compiled = functools.cache(_JINJA.compile_expression)


class Stopped(Exception):
    """The play has failed."""


@functools.cache
def _load(path):
    return yaml.safe_load((PROJECT / path).read_text())


@functools.cache
def _inventory(text):
    hosts, variables = json.loads(text)
    return inventory(hosts, **variables)


def _value(value, variables):
    if isinstance(value, dict):
        return {name: _value(own, variables) for name, own in value.items()}
    if isinstance(value, str) and value.startswith("{{"):
        return _compiled(value[2:-2])(variables)
    return value


class _Store:
    def __init__(self):
        self._values = {}

    def has(self, kind):
        return (kind, "") in self._values

    def load(self, kind, host=""):
        return self._values.get((kind, host))

    def save(self, value, host=""):
        self._values[type(value), host] = value

    def forget(self, kind, host=""):
        self._values.pop((kind, host), None)

    def is_first(self, text):
        is_new = not self.has(text)
        self._values[text, ""] = True
        return is_new


class _BelowTheAction(ActionBase):
    def run(self, tmp=None, task_vars=None):
        return {}


class _AboveTheAction:
    """What the actions get from Ansible, in `glue/`."""

    strategy = "linear"
    result_is_read = True
    vault = None
    connection_name = "ssh"
    runs_here = False

    def __init__(self, play, task):
        self._play = play
        self._task = task
        self.store = play.store
        self.controller = play.network.controller

    @functools.cached_property
    def _known(self):
        model = self._play.inventory
        return model.hosts[self.variables["inventory_hostname"]], model

    @property
    def secrets(self):
        return self._play.inventory.secrets

    def node(self, name):
        return self._play.inventory.hosts[name]

    def variable(self, name):
        return self.variables.get(name)

    def say(self, text, color=None):
        self._play.said.append(text)

    def publish(self, plan, *rest):
        self._play.published.append(plan)
        return super().publish(plan, *rest)

    def hang_up(self):
        pass

    def _execute_within(self, module, arguments, seconds):
        assert module == f"{_PREFIX}node_request"
        return self._play.network.execute(self.target.name, arguments, seconds)


@functools.cache
def _action(name):
    module = f"ansible_collections.lockstep.kubeadm.plugins.action.{name}"
    bases = (_AboveTheAction, importlib.import_module(module).ActionModule, _BelowTheAction)
    return type("ActionModule", bases, {"__module__": module})


class Play:
    """One run of `ansible-playbook`. The variables have no prefix."""

    def __init__(self, network, hosts, variables, check=False):
        self.network = network
        self.inventory = _inventory(json.dumps([hosts, variables]))
        self.store = _Store()
        self.said = []
        self.published = []
        self._check = check
        planes = [name for name in hosts if name.startswith("cp")]
        workers = [name for name in hosts if name not in planes]
        self._variables = {f"lockstep_{name}": value for name, value in variables.items()}
        self._variables["groups"] = {
            "all": list(hosts),
            "kube_control_plane": planes,
            "kube_node": workers,
        }
        self._variables["ansible_check_mode"] = check
        # Its own tests have scratch roots, and a machine that really boots.
        self._variables["ansible_skip_tags"] = ["kernel"]
        self._alive = []
        self._has_failed = False
        # By host, what its tasks have registered.
        self._registered = {name: {} for name in hosts}

    def run(self, name):
        """Return whether the playbook has ended well."""
        (play,) = _load(f"playbooks/{name}.yml")
        groups = [
            self._variables["groups"][group] for group in re.findall(r"'(kube_\w+)'", play["hosts"])
        ]
        everyone = [host for group in groups for host in group]
        self._alive = list(everyone)
        self._variables |= play.get("vars", {})
        self._variables |= {
            "ansible_play_hosts_all": everyone,
            "ansible_play_hosts": self._alive,
            "ansible_play_batch": self._alive,
        }
        roles = [
            {"role": role} if isinstance(role, str) else role for role in play.get("roles", ())
        ]
        tasks = [
            {"ansible.builtin.import_role": {"name": own["role"]}, "vars": own.get("vars", {})}
            for own in roles
            if "kernel" not in own.get("tags", ())
        ]
        try:
            self._tasks(
                [*play.get("pre_tasks", ()), *tasks, *play.get("tasks", ())],
                {"any_errors_fatal": play["any_errors_fatal"], "when": []},
            )
        except Stopped:
            return False
        return not self._has_failed

    def _tasks(self, tasks, outer):
        for task in tasks:
            if not self._alive:
                return
            inherited = {
                key: task[key]
                for key in ("run_once", "check_mode", "any_errors_fatal")
                if key in task
            }
            scope = (
                outer | inherited | {"when": [*outer["when"], *filter(None, [task.get("when")])]}
            )
            self._variables |= task.get("vars", {})
            kind = next(key for key in task if "." in key or key == "block")
            if kind == "block":
                self._block(task, scope)
            elif task[kind] == "end_host":
                self._alive[:] = [
                    host
                    for host in self._alive
                    if not self._applies(scope, self._variables_of(host))
                ]
            elif kind.startswith(_PREFIX):
                self._task(kind.removeprefix(_PREFIX), task, scope)
            else:
                self._include(kind.rpartition(".")[2], task[kind], scope)

    def _block(self, task, scope):
        try:
            self._tasks(task["block"], scope)
        except Stopped:
            self._tasks(task.get("always", ()), scope)
            raise
        self._tasks(task.get("always", ()), scope)

    def _include(self, kind, what, scope):
        # An include's condition is judged once, and an import's for each task.
        if kind.startswith("include"):
            if not self._applies(scope, self._variables_of(self._alive[0])):
                return
            scope = scope | {"when": []}
        if kind.endswith("role"):
            scope = scope | {"role": what["name"]}
            what = what.get("tasks_from", "main.yml")
        self._tasks(_load(f"roles/{scope['role'].removeprefix(_PREFIX)}/tasks/{what}"), scope)

    def _variables_of(self, host):
        return self._variables | self._registered[host] | {"inventory_hostname": host}

    def _applies(self, scope, variables):
        return all(_compiled(condition)(variables) for condition in scope["when"])

    def _task(self, name, task, scope):
        if name == "kernel":
            return
        failed = []
        for host in self._alive[:1] if scope.get("run_once") else list(self._alive):
            variables = self._variables_of(host)
            if not self._applies(scope, variables):
                continue
            items = _value(task["loop"], variables) if "loop" in task else [None]
            results = [self._act(name, task, scope, variables | {"item": item}) for item in items]
            if "register" in task:
                registered = self._variables if scope.get("run_once") else self._registered[host]
                registered[task["register"]] = (
                    {"results": results} if "loop" in task else results[0]
                )
            if any(result.get("failed") for result in results):
                failed.append(host)
        for host in failed:
            self._alive.remove(host)
            self._has_failed = True
        if failed and (scope["any_errors_fatal"] or scope.get("run_once") or not self._alive):
            raise Stopped

    def _act(self, name, task, scope, variables):
        own = SimpleNamespace(
            args=_value(task[_PREFIX + name] or {}, variables),
            check_mode=self._check or scope.get("check_mode", False),
            delegate_to=_value(task.get("delegate_to"), variables),
            run_once=scope.get("run_once", False),
            diff=False,
            no_log=False,
        )
        try:
            result = _action(name)(self, own).run(None, variables)
        except AnsibleConnectionFailure as error:
            result = {
                "failed": True,
                "msg": f"{variables['inventory_hostname']} is unreachable: {error}",
            }
        except AnsibleError as error:
            raise Unmodelled(error) from error
        if result.get("failed"):
            self.said.append(result["msg"])
        return result
