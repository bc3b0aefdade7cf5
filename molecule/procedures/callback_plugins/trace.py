"""Writes a run's plan, and each request that it sends, as lines of JSON into the file $TRACE."""

import json
import os

from ansible.plugins.callback import CallbackBase
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.glue.action import Action
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.output import plan as views

EXCHANGE = Action.exchange
AS_JSON = views.as_json


def write(**entry):
    with open(os.environ["TRACE"], "a") as file:
        file.write(json.dumps(entry) + "\n")


def exchange(action, message, *rest):
    write(request=[action.target.name, type(message).__name__])
    return EXCHANGE(action, message, *rest)


def as_json(plan, *rest):
    write(titles=[summary.title for summary in plan.summaries])
    return AS_JSON(plan, *rest)


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "trace"

    def v2_playbook_on_start(self, playbook):
        Action.exchange = exchange
        views.as_json = as_json
