"""Writes a run's plan, and each request that it sends, as lines of JSON into the file $TRACE."""

import json
import os

from ansible.plugins.callback import CallbackBase
from ansible_collections.lockstep.kubeadm.plugins.module_utils.messages import unpack
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.glue.action import Action
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.glue.run import RunAction

CALL = Action.call
PUBLISH = RunAction.publish


def write(**entry):
    with open(os.environ["TRACE"], "a") as file:
        file.write(json.dumps(entry) + "\n")


def call(action, module, arguments, *rest):
    name = type(unpack(arguments["request"])).__name__ if module == "node_request" else module
    write(request=[action.target.name, name])
    return CALL(action, module, arguments, *rest)


def publish(action, plan, *rest):
    write(titles=[summary.title for summary in plan.summaries])
    return PUBLISH(action, plan, *rest)


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "trace"

    def v2_playbook_on_start(self, playbook):
        Action.call = call
        RunAction.publish = publish
