"""The filters. Each has its documentation in a file of its name, beside this one."""

from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleFilterError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.utils.display import Display
from jinja2 import pass_context

from ..module_utils.findings import WARNING, Refusal
from ..plugin_utils.glue.internals import template_variables
from ..plugin_utils.glue.reader.origins import possibly_vaulted
from ..plugin_utils.model.secrets import conceal
from ..plugin_utils.render.settings import Text, gates_flag, kubeadm_file


def _text_of(context: Any, given: object, make: Callable[[], Text]) -> str:
    def concealed(message: object) -> str:
        return conceal(str(message), possibly_vaulted(given, template_variables(context)))

    try:
        text, findings, _shipped = make()
    except Refusal as refusal:
        message = concealed(refusal)
    else:
        for finding in findings:
            if finding.severity == WARNING:
                Display().warning(concealed(finding))
        return text
    # Outside the handler, or Ansible would show the refusal too, as the cause.
    raise AnsibleFilterError(message)


@pass_context
def kubeadm_config(context: Any, settings: Any, join: Any = False, role: str | None = None) -> str:
    return _text_of(context, settings, lambda: kubeadm_file(settings, boolean(join), role))


@pass_context
def feature_gates(context: Any, gates: Any, version: Any) -> str:
    return _text_of(context, gates, lambda: gates_flag(gates, version))


class FilterModule:
    def filters(self) -> dict[str, Callable[..., str]]:
        return {"kubeadm_config": kubeadm_config, "feature_gates": feature_gates}
