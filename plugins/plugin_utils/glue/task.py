"""An Ansible task, as far as the actions need one. Ansible's private attributes are used here."""

import contextlib
import shlex
from collections.abc import Mapping
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError

from ...module_utils.findings import Refusal
from ..inventory.reader import plain
from ..preflight.backups import Vault
from .inventory import WithInventory

# The callbacks that print a failed task's whole result for a person.
_FOR_PEOPLE = ("default", "ansible.builtin.default", "yaml", "community.general.yaml")
_KEEP_ALIVE = "-o ServerAliveInterval=15 -o ServerAliveCountMax=8"


class Task(WithInventory):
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
    def delegated(self) -> bool:
        return bool(self._task.delegate_to)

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
        library = self._loader._vault

        secrets = library.secrets or []
        # As for ansible-vault, the one that vault_encrypt_identity names encrypts, or else the first.
        preferred = constants.DEFAULT_VAULT_ENCRYPT_IDENTITY
        passwords = [own.bytes for _name, own in sorted(secrets, key=lambda s: s[0] != preferred)]

        def decrypt(data: bytes) -> bytes:
            try:
                return bytes(library.decrypt(data))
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

    def execute(self, module: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Run a module on the host, with its arguments and raw output kept out of every log."""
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
