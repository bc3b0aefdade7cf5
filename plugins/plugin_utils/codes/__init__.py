"""Every finding's code, with what it means and how to mend it."""

from collections.abc import Mapping

from . import backups, changes, cluster, drains, inventory, kernel, settings, webhooks
from .code import Code

CODES: Mapping[str, Code] = {
    **settings.CODES,
    **inventory.CODES,
    **cluster.CODES,
    **changes.CODES,
    **drains.CODES,
    **backups.CODES,
    **kernel.CODES,
    **webhooks.CODES,
}
