"""Findings that refuse or question a change to a running cluster."""

from .code import Code

CODES = {
    "change-refused": Code(
        "The change cannot be made safely: the setting is fixed once a cluster is made or a node has joined, "
        "the node reads other files than Lockstep writes, the run leaves out nodes that the change must reach, "
        "or it could make a second cluster beside the first.",
        "Put the old value back, take the node out and let it join again, or run on the whole cluster. "
        "The finding says which.",
        allowable=False,
    ),
    "change-rejected": Code(
        "In the rehearsal, the node's own kubeadm or the component's own binary refused the new settings. "
        "Nothing has restarted.",
        "Correct the setting that the error names.",
        allowable=False,
    ),
    "change-unsafe": Code(
        "The change would leave stored data without its key, let one API server write what another cannot read, "
        "or cut off running pods or nodes. As a warning, it is safe as far as Lockstep can see.",
        "Take the step between that the finding gives. Accept it only for a loss that you can afford.",
    ),
    "roll-resumed": Code(
        "A restart or a reboot with the same settings and the same hosts has stopped in the last twelve hours. "
        "This run goes on with it, and passes over the nodes that it has done.",
        "Nothing needs a fix. To do every node again, delete the ConfigMap lockstep-roll in kube-system.",
    ),
    "protection-removed": Code(
        "The run would take away a protection that the cluster has, and put no other in its place. The usual "
        "cause is a file of variables that was left out. An empty list is no consent.",
        "Run again with all variables. To take the protection away, accept protection-removed:SUBJECT, where "
        "SUBJECT is encryption, audit-log, admission, authentication, hardening or registry-login.",
    ),
    "container-orphaned": Code(
        "A pod's container runs on the node, and containerd does not know it, as after a change of containerd's "
        "root or state. The kubelet cannot stop it and has started another, so both may write to one volume.",
        "Reboot the node, or end the processes that the finding names. Then check the data on their volumes.",
    ),
    "file-missing": Code(
        "A file that a flag names, or that such a file names, is not on the host or in the inventory. "
        "The component would not start, so nothing has restarted.",
        "Put the file there, or give it to the flag as {src: PATH}.",
    ),
    "file-differs": Code(
        "A file that a flag names has other content on one control-plane node than on another. For encryption "
        "keys and the keys of tokens, that is an error.",
        "Give every node the same file, or let Lockstep ship it.",
    ),
    "hand-edit": Code(
        "A static pod's manifest, the kubelet's files, a registry's hosts.toml or one of kubeadm's ConfigMaps hold "
        "a setting that no inventory gave them. "
        "It is a warning while the setting stays, and an error when site would overwrite it. "
        "An audit reports each difference from the ConfigMaps, which the next join or upgrade undoes.",
        "Put the setting into the inventory. To let site overwrite it, accept hand-edit:HOST/COMPONENT, "
        "hand-edit:CONFIGMAP or hand-edit:PATH.",
    ),
}
