"""All that Lockstep takes from the private parts of Ansible: of a value, a vault and a task."""

import contextlib
import shlex
import threading
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.inventory.helpers import sort_groups
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.action import ActionBase
from ansible.template import Templar
from ansible.vars.plugins import get_vars_from_path

from ...module_utils.findings import Refusal
from ..engine.vault import Vault
from ..inventory.data import plain
from ..model.located import Position

try:
    from ansible._internal._datatag._tags import Origin, VaultedValue
    from ansible._internal._templating._utils import TemplateContext
    from ansible.parsing.vault import EncryptedString
except ImportError:  # Before ansible-core 2.19, positions are an attribute of the value.
    from ansible.parsing.yaml.objects import AnsibleVaultEncryptedUnicode as EncryptedString

    Origin = VaultedValue = None

# The callbacks that print a failed task's whole result for a person.
_FOR_PEOPLE = ("default", "ansible.builtin.default", "yaml", "community.general.yaml")
_KEEP_ALIVE = "-o ServerAliveInterval=15 -o ServerAliveCountMax=8"

# Ansible's code is not made for threads. One is in it at a time, and the others wait for their hosts.
_TURN = threading.RLock()


def position(value: Any) -> Position | None:
    """Return the file and the line at which Ansible has read a value."""
    if Origin is None:
        return tuple(value.ansible_pos[:2]) if getattr(value, "ansible_pos", None) else None
    origin = value if isinstance(value, Origin) else Origin.get_tag(value)
    return (origin.path, origin.line_num) if origin and origin.path else None


def is_encrypted_string(value: object) -> bool:
    return isinstance(value, EncryptedString)


def is_tagged_as_vaulted(value: object) -> bool:
    return bool(VaultedValue and VaultedValue.is_tagged_on(value))


def decrypted(loader: DataLoader, data: bytes) -> bytes:
    """Open a vault with the run's passwords."""
    return bytes(loader._vault.decrypt(data))


def template_variables(context: Any) -> Mapping[str, Any]:
    """Return the variables, as they were written, of the template that a filter is called in."""
    templar = TemplateContext.current().templar if Origin else context.parent._templar
    variables: Mapping[str, Any] = templar.available_variables
    return variables


@contextlib.contextmanager
def _waiting_for_host() -> Iterator[None]:
    """Let other threads have their turn meanwhile."""
    with contextlib.ExitStack() as afterwards:
        # Ansible itself cleans up after a task, outside any turn.
        with contextlib.suppress(RuntimeError):
            _TURN.release()
            afterwards.callback(_TURN.acquire)
        yield


class Task(ActionBase):  # type: ignore[misc]
    # The task's variables.
    variables: Any

    @property
    def play_folder(self) -> Path:
        """A folder that only this user can read, and that Ansible removes at the end of the run."""
        folder = Path(constants.DEFAULT_LOCAL_TMP, f"lockstep-{self._task.get_play()._uuid}")
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder

    @cached_property
    def play_hosts(self) -> list[str]:
        """The play's hosts, with those that have dropped out."""
        return list(map(str, self.variables["ansible_play_hosts_all"]))

    @property
    def templar(self) -> Templar:
        return self._templar

    @property
    def loader(self) -> DataLoader:
        return self._loader

    def variables_of(self, name: str) -> Any:
        """Return the variables that this task would have on another host."""
        if name == self.variables["inventory_hostname"]:
            return self.variables
        manager = self._task.get_variable_manager()
        return manager.get_vars(
            play=self._task.get_play(),
            host=manager._inventory.get_host(name),
            task=self._task,
            _hosts=self.play_hosts,
            _hosts_all=self.play_hosts,
        )

    def variables_beside(self, folder: str, name: str) -> dict[str, Any]:
        """Return a host's variables from the group_vars and host_vars in a folder, less those of -e."""
        manager = self._task.get_variable_manager()
        host = manager._inventory.get_host(name)
        entities = [*sort_groups(host.get_groups()), host]
        beside = get_vars_from_path(self._loader, folder, entities, "task")
        return {key: value for key, value in beside.items() if key not in manager.extra_vars}

    @property
    def playbook_folder(self) -> str:
        return str(self._loader.get_basedir())

    @property
    def is_in_imported_play(self) -> bool:
        return bool(self._task.get_play()._included_path)

    @property
    def runs_here(self) -> bool:
        """Whether a module would run on the controller, and as the same user."""
        return self._connection.transport == "local" and not self._connection.become

    @property
    def connection_name(self) -> str:
        """For the hosts that name none of their own."""
        return str(self._task.connection)

    @property
    def source(self) -> object:
        """The task as it is written."""
        return self._task.get_ds()

    @property
    def has_no_log(self) -> bool:
        return bool(self._task.no_log)

    @property
    def options(self) -> Mapping[str, Any]:
        return dict(self._task.args)

    @property
    def checking(self) -> bool:
        return bool(self._task.check_mode)

    @property
    def wants_diff(self) -> bool:
        return bool(self._task.diff)

    @property
    def delegate(self) -> str | None:
        return str(self._task.delegate_to) if self._task.delegate_to else None

    @property
    def for_all_hosts(self) -> bool:
        return bool(self._task.run_once)

    @property
    def strategy(self) -> str:
        return str(self._task.get_play().strategy).rpartition(".")[2]

    @property
    def result_is_read(self) -> bool:
        """Whether a program, or the user's playbook, may want all of a failed task's result."""
        parent = self._task._parent
        while parent and not getattr(parent, "rescue", None):
            parent = parent._parent
        registered = self._task.register and "__lockstep" not in str(self._task.register)
        for_people = constants.DEFAULT_STDOUT_CALLBACK in _FOR_PEOPLE
        return bool(
            parent or registered or self._task.ignore_errors or self._task.no_log or not for_people
        )

    @property
    def vault(self) -> Vault | None:
        secrets = self._loader._vault.secrets or []
        # As for ansible-vault, the one that vault_encrypt_identity names encrypts, or else the first.
        preferred = constants.DEFAULT_VAULT_ENCRYPT_IDENTITY
        passwords = [own.bytes for _name, own in sorted(secrets, key=lambda s: s[0] != preferred)]

        def decrypt(data: bytes) -> bytes:
            try:
                return decrypted(self._loader, data)
            except (AnsibleError, ValueError):
                cause = "No vault password of this run opens it, or it is cut short or damaged."
                raise Refusal(cause, "give the password that it was made with") from None

        return Vault(passwords, decrypt) if passwords else None

    def variable(self, name: str) -> object:
        """Whatever is wrong with the others."""
        return plain(self._templar.template(self.variables.get(name)))

    def hang_up(self) -> None:
        """Also ends a connection that SSH keeps open between tasks."""
        with contextlib.suppress(AnsibleError):
            self._connection.reset()

    def _prefer_pipelining(self) -> None:
        """Send modules on standard input, unless the user has switched that off.

        Else Ansible puts each into a file on the host, with its arguments, and a killed run leaves it there.
        """
        if self._connection.has_option("pipelining"):
            delegated = self.variables.get("ansible_delegated_vars", {})
            # ansible-core 2.18 adds the connection's defaults to the variables, but not to `vars`.
            variables = delegated.get(self._task.delegate_to) or self.variables.get("vars")
            if self._connection.get_option_and_origin("pipelining", variables)[1] == "default":
                self._connection.set_option("pipelining", True)

    def _notice_dead_hosts(self) -> None:
        """Have SSH end a connection after two silent minutes. It takes the user's values first."""
        if self._connection.has_option("ssh_extra_args"):
            given = self._connection.get_option("ssh_extra_args") or ""
            if _KEEP_ALIVE not in given:
                self._connection.set_option("ssh_extra_args", f"{given} {_KEEP_ALIVE}")

    def _transfer_data(self, remote_path: str, data: bytes) -> str:
        """Put a module on the host. Ansible's own method first writes it to a file on the controller."""
        if not self._connection.has_pipelining:
            return str(super()._transfer_data(remote_path, data))
        command = f"umask 077 && cat > {shlex.quote(remote_path)}"
        done = self._low_level_execute_command(command, sudoable=False, in_data=data)
        if done["rc"]:
            raise Refusal(f"The host cannot store a module: {done['stderr'].strip()}")
        return remote_path

    def _low_level_execute_command(self, *arguments: object, **options: object) -> Any:
        with _waiting_for_host():
            return super()._low_level_execute_command(*arguments, **options)

    def _transfer_file(self, local_path: str, remote_path: str) -> str:
        with _waiting_for_host():
            return str(super()._transfer_file(local_path, remote_path))

    def execute(self, module: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Run a module on the host, with its arguments and raw output kept out of every log."""
        with _TURN:
            return self._execute_in_turn(module, arguments)

    def _execute_in_turn(self, module: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        self._prefer_pipelining()
        self._notice_dead_hosts()
        holders = (self._task, self._play_context, self._connection._play_context)
        before = [holder.no_log for holder in holders]
        for holder in holders:
            holder.no_log = True
        try:
            result: dict[str, Any] = self._execute_module(
                module, dict(arguments), task_vars=self.variables
            )
        finally:
            for holder, value in zip(holders, before, strict=True):
                holder.no_log = value
            self._remove_tmp_path(self._connection._shell.tmpdir)
        result.pop("invocation", None)
        if "must have a tty" in result.get("module_stderr", ""):
            raise Refusal(
                "sudo on this host wants a terminal, and Lockstep sends its modules through a pipe.",
                "take requiretty out of the host's sudoers, or set ansible_pipelining: false",
            )
        return result
