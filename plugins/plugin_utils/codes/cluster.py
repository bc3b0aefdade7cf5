"""Findings about hosts and running clusters."""

from .code import Code

CODES = {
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
    "host-firewall": Code(
        "firewalld runs, and its zone does not admit all that a node needs. Rich rules and policies are not read.",
        "Run the commands that the finding gives, or accept it.",
    ),
    "host-selinux": Code(
        "SELinux is enforcing, now or from the next boot. kubeadm does not label the files that its pods use.",
        "Make it permissive, or accept it if you keep the labels and the policy yourself.",
    ),
    "host-cgroup": Code(
        "The host's cgroup version does not suit the kubelet. From 1.35 it refuses cgroup v1 by default.",
        "Boot with systemd.unified_cgroup_hierarchy=1.",
    ),
    "host-remains": Code(
        "The host holds files of a cluster that this inventory did not make.",
        "If it is this inventory's cluster, set lockstep_cluster_ca as the finding says. To keep another, adopt it "
        "with `lockstep import --kubeconfig`. If it is no longer needed, run `kubeadm reset` on the host.",
        allowable=False,
    ),
    "host-unsupported": Code(
        "The host lacks what Lockstep needs: systemd, apt or dnf, or the binaries that should be present.",
        "Install what the finding names. With neither apt nor dnf, set lockstep_packages: present.",
        allowable=False,
    ),
    "host-runtime": Code(
        "containerd's configuration cannot be read, or holds something that Lockstep's settings cannot join.",
        "Edit the file as the finding says.",
        allowable=False,
    ),
    "runtime-version": Code(
        "containerd is older than those that its makers test with this version of Kubernetes. The node may "
        "work, and lack features that need the runtime's help.",
        "Install one of the versions that the finding names, or accept it.",
    ),
    "end-of-life": Code(
        "The cluster's minor of Kubernetes is past its end of life, and gets no more security fixes.",
        "Move to a maintained minor, or accept it.",
    ),
    "package-key": Code(
        "The key of the package repository expires within 30 days, or has expired, and neither the repository nor "
        "a later minor's has a newer copy of it. `apt update` then fails with EXPKEYSIG.",
        "Set lockstep_package_key to the URL of a current copy.",
    ),
    "network-plugin": Code(
        "There is no network plugin, or its manifest or chart cannot be read or does not match the pod subnet. "
        "Nodes stay NotReady without one.",
        "Correct lockstep_network_manifests or lockstep_network_charts.",
    ),
    "pod-network": Code(
        "The nodes are Ready, but a workload of the network plugin or CoreDNS does not run, or a new node's pod "
        "does not start or reach another node's pod, a Service or DNS. As a warning, that could not be tried, or "
        "no node takes the workload's pods yet.",
        "Mend what the finding names, and run site again. To pass over one check, accept its subject, such as "
        "pod-network:dns or pod-network:kube-system/coredns.",
    ),
    "kubeconfig-taken": Code(
        "The file that the admin kubeconfig would go to belongs to another cluster.",
        "Move that file away, or set lockstep_kubeconfig.",
        allowable=False,
    ),
    "token-refused": Code(
        "An API server refuses a service account's token from before the run, or the one that kube-proxy has. "
        "Its issuer, audience or key is no longer accepted.",
        "Accept the former one again beside the new, or restart every pod that calls the API.",
    ),
    "certificate-pending": Code(
        "A kubelet with serverTLSBootstrap waits for its request to be approved. Without a certificate, logs, "
        "exec and metrics fail on its node.",
        "Run site or certificates. They approve a request that has only the node's own name and addresses; check "
        "any other yourself.",
    ),
    "cis": Code(
        "With lockstep_hardening: cis, an automated check of the benchmark fails. It is a warning if the "
        "inventory itself states that value.",
        "Run site, or accept the check by its number, as in cis:1.2.15. site then also leaves that file's mode alone.",
    ),
    "plan-changed": Code(
        "The run would not do just what the plan in lockstep_expect_plan says: the inventory or the cluster has "
        "changed since that was saved. Nothing was changed.",
        "Make a new plan with `lockstep plan --format json`, read it, and run with that.",
        allowable=False,
    ),
    "restart-pending": Code(
        "A process is older than its settings, or reports other ones than its file or ConfigMap has. As an error, "
        "that is still so at the end of a run. As a warning from site, a restart would put an edit by hand into "
        "effect, so it is left to you.",
        "Run site, which restarts what is behind the inventory. After an edit by hand, undo it or restart the "
        "component.",
    ),
    "pod-refused": Code(
        "kube-proxy must restart, and in a dry run the API server refuses its new pod, usually because a webhook "
        "with failurePolicy Fail is down. A pod that was deleted would not come back.",
        "Get the webhook running, or let it pass over the namespace kube-system.",
    ),
    "cluster-unhealthy": Code(
        "A node, an API server or a member of etcd is down, so a restart could cost the cluster its API. Or etcd "
        "has an alarm, and the cluster takes no writes.",
        "Get it running, or take it out with the remove_node playbook. For the alarm NOSPACE, raise etcd's "
        "quota-backend-bytes in lockstep_extra_args and run site.",
        allowable=False,
    ),
    "cluster-locked": Code(
        "Another run holds the Lease lockstep in kube-system, or has changed the cluster since this run read it.",
        "Wait for that run, and run again. The lock of a killed run expires, and the same controller takes it "
        "over at once.",
        allowable=False,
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
    "version-skew": Code(
        "Components run different versions. As an error, further apart than Kubernetes supports: nothing may be "
        "newer than an API server, the control plane may be one minor behind, and kubelets and kube-proxy three.",
        "Finish the upgrade, with the playbook lockstep.kubeadm.upgrade.",
    ),
    "upgrade-blocked": Code(
        "The upgrade would fail on its way: a downgrade or a skipped minor, an API in use that it removes, too "
        "old an etcd or kubelet, packages or images that cannot be had, too little disk, or a pod that cannot be "
        "evicted. Nothing has restarted.",
        "Do what the finding says. Where you know better, as with an API whose last client is gone, accept its "
        "subject.",
    ),
    "node-not-ready": Code(
        "A node is not Ready, so it gets no new pods. What it runs may still have been read.",
        "See `kubectl describe node`, and `journalctl -u kubelet` on the node.",
    ),
    "node-cordoned": Code(
        "A node is cordoned, so it gets no new pods. A cordon that was forgotten leaves the cluster short of room.",
        "Run `kubectl uncordon`, or accept the node by its name for as long as the cordon is meant.",
    ),
    "backup-missing": Code(
        "The cluster has no note of any backup by Lockstep. Snapshots on its own hosts do not count.",
        "Run the playbook lockstep.kubeadm.backup. Accept the finding if another tool backs up etcd and the keys.",
    ),
    "certificate-expiry": Code(
        "A certificate has expired, is not valid yet, or has less than 30 days and a tenth of its life left.",
        "Run the playbook lockstep.kubeadm.certificates, which also revives a cluster whose certificates have "
        "expired. It does not replace a CA.",
    ),
    "certificate-external": Code(
        "A certificate must be renewed or get other names, and the node does not have the key of the CA that "
        "signed it.",
        "Have that CA sign what the finding lists, and put the files in place. Accept the finding to go on "
        "without them.",
    ),
    "etcd-full": Code(
        "A member of etcd has used 80% of its quota. At the quota, the cluster takes no more writes.",
        "Defragment each member, or raise --quota-backend-bytes.",
    ),
    "file-permissions": Code(
        "A key or a kubeconfig can be read by others than its owner, or a file of the cluster can be changed by "
        "others than root.",
        "Run the chmod or chown that the finding gives. Replace a key that others may have read.",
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
