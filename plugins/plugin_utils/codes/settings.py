"""Findings about kubeadm's and the components' settings."""

from .code import Code

CODES = {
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
        "The document has no such field in this version. kubeadm init only logs that, and goes on without the value. "
        "In a file that a flag names, it stops the component.",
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
    "value-invalid": Code(
        "kubeadm or the component refuses this value: it is not of the flag's type, not in the list of allowed "
        "values, or out of range. For most components kubeadm shows only a timeout.",
        "Write what the finding asks for. If your release takes the value, accept the finding.",
    ),
    "value-conflict": Code(
        "Two settings exclude each other, or one needs another that is absent. Defaults count, and so do the flags "
        "that kubeadm sets itself.",
        "Add or take out the setting that the finding names. If a patch or a drop-in supplies it, accept the finding.",
    ),
    "value-risky": Code(
        "Everything starts with this setting, which then does harm or does nothing.",
        "Make the edit that the finding gives, or accept the finding if the effect is what you want.",
    ),
    "file-form": Code(
        "Lockstep can read the file, but kubeadm cannot as it is saved: it is not UTF-8, has a document of only "
        "comments, or is wrapped in a shell script or a ConfigMap.",
        "Give kubeadm plain YAML in UTF-8.",
    ),
    "placeholder": Code(
        "A value is still a template. It was passed over, and so was each comparison that depends on it.",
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
}
