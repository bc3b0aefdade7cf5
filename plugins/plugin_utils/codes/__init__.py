"""Every finding's code, with what it means and how to mend it."""

from collections.abc import Mapping

from . import cluster, inventory, kernel, settings, webhooks
from .code import Code

CODES: Mapping[str, Code] = {
    **settings.CODES,
    **inventory.CODES,
    **cluster.CODES,
    **kernel.CODES,
    **webhooks.CODES,
}
