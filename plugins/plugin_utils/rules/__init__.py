"""One set of rules for inventories and kubeadm files: each is a function of a `Config`.

A rule that concludes from what is absent first asks whether a placeholder may hide it.
"""

from ...module_utils.findings import Finding
from ..model.config import Config


def check(config: Config) -> list[Finding]:
    # A file that a flag names is linted sooner without these rules.
    from . import every

    return every.check(config)
