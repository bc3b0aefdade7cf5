"""Every finding's code, with what it means and how to mend it."""

from collections.abc import Mapping
from typing import NamedTuple


class Code(NamedTuple):
    meaning: str
    fix: str
    # False where going on would lose a value or harm a cluster.
    allowable: bool = True

    def paragraphs(self) -> tuple[str, str]:
        return self.meaning, f"Fix: {self.fix}" + " It cannot be accepted." * (not self.allowable)


CODES: Mapping[str, Code] = {
    "gate-unknown": Code(
        "No Kubernetes version that Lockstep knows has a gate of this name. A component exits at start "
        "on a name that it does not know, and kubeadm shows only a timeout.",
        "Correct the name; case matters. If your patch release has the gate, accept the finding.",
    ),
    "gate-removed": Code(
        "The gate existed and is gone in this version, so a component that is given it exits at start. "
        "Usually the feature became permanent.",
        "Delete the gate.",
    ),
    "gate-not-yet": Code(
        "The gate first appears in a later version. A component that is given it exits at start.",
        "Delete the gate, or use the version named. If it was backported to your patch release, accept the finding.",
    ),
    "gate-locked": Code(
        "The gate still exists, but its value is fixed. A component exits when it is set the other way; "
        "kubeadm ignores one of its own.",
        "Delete the gate.",
    ),
    "gate-value": Code(
        "The gate's value is not a boolean. In a flag, gates are written Name=true, with commas between them.",
        "Write true or false.",
        allowable=False,
    ),
    "gate-gap": Code(
        "The gate is set on some components and left at its default on the others. The API server then "
        "accepts objects that the kubelet or the scheduler ignores, with no error.",
        "Set it on all five. In an inventory, lockstep_feature_gate_overrides states a split that you mean.",
    ),
    "gate-conflict": Code(
        "The gate is on in one place and off in another.",
        "Give it one value. In an inventory, lockstep_feature_gate_overrides states a split that you mean.",
    ),
    "gate-misplaced": Code(
        "ClusterConfiguration.featureGates holds kubeadm's own few gates, and the components have another "
        "list. This gate is on the wrong side.",
        "Move it: lockstep_kubeadm_feature_gates is for kubeadm, lockstep_feature_gates for the components.",
    ),
    "gate-needs-api": Code(
        "The gate needs an API version that is off by default. Without it a component exits, never becomes "
        "ready, or the feature does nothing.",
        "Add the API to kube-apiserver's runtime-config. For an inventory Lockstep does so, unless you turned it off.",
    ),
    "gate-needs-gate": Code(
        "A gate that is on, perhaps by default, needs another that is off. The component exits at start.",
        "Turn the other gate on, or this one off.",
    ),
    "gate-needs-runtime": Code(
        "The feature needs something that this container runtime does not do.",
        "Use the runtime and version that the finding names.",
    ),
    "gate-default": Code(
        "A gate's default changes on the way to the version of --upgrade-to. Where you do not set it, the "
        "cluster's behaviour changes with it.",
        "To keep the old behaviour for now, set the gate on all components before you upgrade.",
    ),
    "flag-default": Code(
        "A flag that you do not set changes its default on the way to the version of --upgrade-to.",
        "To keep the old value, set the flag.",
    ),
    "yaml-syntax": Code(
        "The document is not valid YAML, so nothing in it was checked. The cause is often a tab, or a line above.",
        "Indent with spaces, and close every quote and bracket.",
        allowable=False,
    ),
    "key-duplicate": Code(
        "A key is written twice in one mapping, or a kind twice in one file. One of the two is lost.",
        "Keep one. To repeat a flag, use v1beta4's list.",
    ),
    "api-version": Code(
        "This version does not have the API: of a document, or in runtime-config. kubeadm reads v1beta2 up to "
        "1.26, v1beta3 from 1.22 to 1.36, and v1beta4 from 1.31.",
        "Convert the file with `lockstep import` and `lockstep render`. `kubeadm config migrate` works too, but "
        "drops the kubelet's and kube-proxy's documents.",
    ),
    "field-unknown": Code(
        "The document has no such field in this version. kubeadm init only logs that, and goes on without the value.",
        "Correct its name or its indentation, or delete it.",
    ),
    "field-type": Code(
        "A value is of the wrong kind, and kubeadm refuses the file. A flag's value must be text, so 60 and true "
        "need quotes; extraArgs is a mapping in v1beta3 and a list in v1beta4.",
        "Write what the finding asks for.",
        allowable=False,
    ),
    "flag-unknown": Code(
        "The component has no such flag in this version and exits at start. kubeadm shows only a timeout.",
        "Correct the name, without leading dashes, or delete it.",
    ),
    "file-form": Code(
        "Lockstep can read the file, but kubeadm cannot as it is saved: it is not UTF-8, has a document of only "
        "comments, or is wrapped in a shell script or a ConfigMap.",
        "Give kubeadm plain YAML in UTF-8.",
    ),
    "placeholder": Code(
        "A value is still a template. It was passed over, and so were the rules that compare settings.",
        "Fill in the template and lint the result; `lockstep lint -` reads standard input.",
    ),
    "volume-missing": Code(
        "A flag names a file that is not mounted into the component's pod. kubeadm mounts the certificates' "
        "folder, but not /etc/kubernetes.",
        "Add the file or its folder to the component's extraVolumes.",
    ),
    "import-differs": Code(
        "The imported inventory leaves something out, or renders it in another way than the file had it.",
        "Read the finding, and edit the inventory if the difference matters.",
    ),
    "not-checked": Code(
        "Some rules did not run, because there is no version or Lockstep has no data for it.",
        "Check what the finding names against the release notes.",
    ),
    "cidr-invalid": Code(
        "A subnet cannot be read, or its size does not work: a pod subnet must hold at least one node's range.",
        "Write ADDRESS/LENGTH, at most one for each address family, in the size that the finding gives.",
    ),
    "cidr-overlap": Code(
        "Pods and Services would get addresses from the same range, so some of them cannot be reached.",
        "Move one subnet. The default service subnet, 10.96.0.0/12, runs up to 10.111.255.255.",
    ),
    "address-in-cidr": Code(
        "A node or the control-plane endpoint has an address inside the pod or service subnet, so routes collide.",
        "Choose subnets outside the hosts' network.",
    ),
    "dns-outside-service-cidr": Code(
        "The kubelet tells pods to use a resolver outside the service subnet, where the cluster's DNS is not.",
        "Delete clusterDNS, and kubeadm fills in the tenth address of the service subnet.",
    ),
    "cgroup-driver": Code(
        "Two settings name different cgroup drivers. The kubelet and the runtime must use the same one.",
        "Use systemd everywhere.",
    ),
    "swap-config": Code(
        "The swap settings disagree with each other, with the version or with the host, and the kubelet would exit.",
        "Turn swap off, or set lockstep_swap: keep, which sets failSwapOn to false.",
    ),
    "endpoint-missing": Code(
        "There are several control-plane nodes and no shared endpoint. kubeadm refuses the second one.",
        "Set controlPlaneEndpoint (lockstep_control_plane_endpoint) before the cluster is made.",
    ),
    "variable-unknown": Code(
        "A variable begins with lockstep_ and is none of Lockstep's. A misspelt one would be ignored silently.",
        "Correct the name, or give your own variables another prefix.",
    ),
    "variable-invalid": Code(
        "A variable has a value of the wrong kind. YAML reads a bare 1.30 as a number, and off or no as false.",
        "Write what the finding asks for; quotes keep text as text.",
        allowable=False,
    ),
    "variable-conflict": Code(
        "Two variables say different things, or one that holds for the whole cluster differs between hosts.",
        "Keep one of the two places that the finding names.",
        allowable=False,
    ),
    "host-name": Code(
        "A node's name is not a valid DNS name, or another node has it. Two kubelets would fight over one Node.",
        "Change the hostname, or set lockstep_node_name.",
        allowable=False,
    ),
    "host-address": Code(
        "A node has no address, one that is not on the host, or the same as another node. Virtual machines "
        "behind NAT all have the same address on their default route.",
        "Set lockstep_node_address for each host.",
    ),
    "host-clock": Code(
        "A host's clock differs from the control plane's, so certificates and tokens seem not yet or no longer valid.",
        "Synchronise the clocks, with systemd-timesyncd or chrony.",
    ),
    "host-port": Code(
        "A port that the cluster needs is blocked between two nodes, or another program holds it.",
        "Open the port in the firewall, or stop the program.",
    ),
    "host-cgroup": Code(
        "The host's cgroup version does not suit the kubelet. From 1.35 it refuses cgroup v1 by default.",
        "Boot with systemd.unified_cgroup_hierarchy=1.",
    ),
    "host-remains": Code(
        "The host holds files of a cluster that this inventory did not make.",
        "To keep that cluster, adopt it with `lockstep import --kubeconfig`. If it is no longer needed, run "
        "`kubeadm reset` on the host.",
        allowable=False,
    ),
    "host-unsupported": Code(
        "The host lacks what Lockstep needs: systemd, apt for installing, or the binaries that should be present.",
        "Install what the finding names, and set lockstep_packages: present outside Debian and Ubuntu.",
        allowable=False,
    ),
    "host-runtime": Code(
        "containerd's configuration cannot be read, or holds something that Lockstep's settings cannot join.",
        "Edit the file as the finding says.",
        allowable=False,
    ),
    "network-plugin": Code(
        "There is no network plugin, or its manifest cannot be read or does not match the pod subnet. "
        "Nodes stay NotReady without one.",
        "Correct lockstep_network_manifests.",
    ),
    "kubeconfig-taken": Code(
        "The file that the admin kubeconfig would go to belongs to another cluster.",
        "Move that file away, or set lockstep_kubeconfig.",
        allowable=False,
    ),
    "change-refused": Code(
        "The change cannot be made safely: the setting is fixed once a cluster is made, the run leaves out nodes "
        "that the change must reach, or it could make a second cluster beside the first.",
        "Put the old value back, or run on the whole cluster. The finding says which.",
        allowable=False,
    ),
    "change-rejected": Code(
        "In the rehearsal, the node's own kubeadm or the component's own binary refused the new settings. "
        "Nothing has restarted.",
        "Correct the setting that the error names.",
        allowable=False,
    ),
    "cluster-unhealthy": Code(
        "A node, an API server or a member of etcd is down, so a restart could cost the cluster its API.",
        "Get it running, or take it out with the remove_node playbook.",
        allowable=False,
    ),
    "cluster-locked": Code(
        "Another run holds the Lease lockstep in kube-system, or has changed the cluster since this run read it.",
        "Wait for that run, and run again. The lock of a killed run expires, and the same controller takes it "
        "over at once.",
        allowable=False,
    ),
    "hand-edit": Code(
        "A static pod's manifest, the kubelet's files or one of kubeadm's ConfigMaps hold a setting that no "
        "inventory gave them. It is a warning while the setting stays, and an error when site would overwrite it. "
        "An audit reports each difference from the ConfigMaps, which the next join or upgrade undoes.",
        "Put the setting into the inventory. To let site overwrite it, accept hand-edit:HOST/COMPONENT or "
        "hand-edit:CONFIGMAP.",
    ),
    "node-unlisted": Code(
        "The cluster has a node that the inventory lacks, so a change for the whole cluster would pass it by.",
        "Add it to the inventory, or take it out with the remove_node playbook. Accept a node that is not "
        "Lockstep's to manage, such as a virtual kubelet.",
    ),
    "outage": Code(
        "The cluster has one API server, so its API is away while that restarts. Running pods go on.",
        "Choose a quiet moment, or add control-plane nodes.",
    ),
    "sysctl-not-persistent": Code(
        "Nothing that is read at boot sets the key, so it goes back to the kernel's default. Files in /run are "
        "lost, only names that end in .conf count, and /etc/sysctl.conf is read only through a link in sysctl.d.",
        "State the key in lockstep_sysctls.",
    ),
    "sysctl-overridden": Code(
        "Something else sets the key. As an error, it has the last word. As a warning, Lockstep wins at boot but "
        "the rival can act again later, as with `ufw reload`. As a note, Lockstep simply overrides it.",
        "Delete the rival's line, or give it the same value.",
    ),
    "sysctl-unknown": Code(
        "The kernel has no such key.",
        "Correct the name, or list the module that brings it.",
        allowable=False,
    ),
    "sysctl-value": Code(
        "The kernel refuses the value or makes another of it: it takes no quotes or units, and each key has a "
        "range. As a note, the value is below the one that the distribution sets.",
        "Write the value as the kernel prints it. For a limit, {min: N} never lowers it.",
    ),
    "sysctl-needs-module": Code(
        "The key exists only with a module that is not loaded at boot, loads too late, or is banned.",
        "List it in lockstep_kernel_modules. Lifting an administrator's ban is your choice: delete the line, or "
        "list its file in lockstep_kernel_may_edit.",
    ),
    "sysctl-namespaced": Code(
        "Each pod has its own copy of this key, which begins at the kernel's default and not at the node's value.",
        "If the setting is for a workload, put it into the pod's securityContext.sysctls.",
    ),
    "version-skew": Code(
        "Components run different versions. As an error, further apart than Kubernetes supports: nothing may be "
        "newer than an API server, the control plane may be one minor behind, and kubelets and kube-proxy three.",
        "Finish the upgrade: the API servers first, then the rest.",
    ),
    "node-not-ready": Code(
        "A node is not Ready, so it gets no new pods. What it runs may still have been read.",
        "See `kubectl describe node`, and `journalctl -u kubelet` on the node.",
    ),
    "certificate-expiry": Code(
        "A certificate has expired, is not valid yet, or has less than 30 days and a tenth of its life left.",
        "Run `kubeadm certs renew all` and restart the control plane's pods. A kubelet renews its own, if "
        "rotateCertificates is on and its requests are approved.",
    ),
    "file-permissions": Code(
        "A key or a kubeconfig can be read by others than its owner, or a file of the cluster can be changed by "
        "others than root.",
        "Run the chmod or chown that the finding gives. Replace a key that others may have read.",
    ),
    "webhook-no-endpoints": Code(
        "The webhook's Service does not exist, or no pod behind it is ready. With failurePolicy Ignore, objects "
        "are admitted unchanged and nothing reports it; with Fail they are refused.",
        "Get the webhook's pods ready. If its operator is gone, delete the webhook's configuration.",
    ),
    "webhook-unreachable": Code(
        "The Service lacks the webhook's port, nothing serves TLS on the pod's port, or the API server cannot "
        "connect to the pod.",
        "Make the webhook's port, the Service's port and targetPort, and the server agree. Let the control plane "
        "through firewalls and network policies.",
    ),
    "webhook-ca": Code(
        "The API server does not trust the webhook: caBundle is missing or expired, or the serving certificate has "
        "expired, has another signer or lacks the name SERVICE.NAMESPACE.svc.",
        "Issue the certificate again, put its CA into caBundle, and restart the webhook's pods.",
    ),
    "webhook-proxy": Code(
        "The API server has HTTPS_PROXY, and NO_PROXY does not cover the webhook, so calls to it leave the cluster. "
        "kubeadm copies these variables from its own environment at every init, join and upgrade.",
        "Add .svc and the pod and service subnets to NO_PROXY in the API server's manifest, or remove the proxy.",
    ),
    "webhook-disabled": Code(
        "The API server's arguments switch off the admission plugin, or the API, that webhooks need. No webhook of "
        "that kind is called, whatever its failure policy.",
        "Take the plugin out of disable-admission-plugins, or the API out of runtime-config.",
    ),
    "webhook-failed": Code(
        "The API server's metrics count calls to the webhook that failed. The count begins when the API server "
        "starts, so the fault may be over; what was admitted in the meantime stays as it is.",
        "Try it with --probe. Then create the objects of that time again. The API server's log has each cause.",
    ),
    "webhook-not-matched": Code(
        "The API server does not send the probe's object to this webhook. A warning if its rules fit and a selector "
        "or a match condition excludes the object; a note if it is for other objects.",
        "Label the namespace or the object as the finding says, or widen the webhook.",
    ),
    "probe-refused": Code(
        "The API server would not create the probe's object: a webhook denied it or could not be called, the object "
        "is not valid, or you may not create it.",
        "Read the API server's answer in the finding.",
    ),
    "drift": Code(
        "The running system differs from what the inventory wants.",
        "Find what else sets the value, and remove it.",
    ),
    "unverified": Code(
        "Lockstep could not read the value from the running system, or cannot know it. That is never shown as ok.",
        "Mend what the finding names, or check by hand and accept the finding.",
    ),
}
