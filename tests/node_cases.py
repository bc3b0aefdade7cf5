"""Settings that the kubelet and kube-proxy 1.32 refuse at start, and near ones that they accept.

Each is the body of a configuration; the key `flags` holds the kubelet's flags. The scenario `cluster`
asks the real binaries, and the unit tests ask lint.
"""

# ruff: noqa: E501
import yaml

VERSION = "1.32.3"
KUBELET_REFUSES = """
{nodeLeaseDurationSeconds: -1}
{systemCgroups: /system.slice}
{eventBurst: -1}
{healthzPort: 70000}
{cpuCFSQuotaPeriod: 50ms}
{cpuCFSQuotaPeriod: 2s, featureGates: {CustomCPUCFSQuotaPeriod: true}}
{imageGCHighThresholdPercent: 101}
{imageGCHighThresholdPercent: 70}
{imageMaximumGCAge: 1m}
{maxPods: -1}
{nodeStatusMaxImages: -2}
{maxParallelImagePulls: 0}
{maxParallelImagePulls: 5, serializeImagePulls: true}
{serverTLSBootstrap: true, featureGates: {RotateKubeletServerCertificate: false}}
{runOnce: true}
{registerWithTaints: [{key: a, effect: NoScheduled}]}
{topologyManagerPolicy: single-numa}
{topologyManagerScope: Pod}
{shutdownGracePeriod: 10s, shutdownGracePeriodCriticalPods: 30s}
{shutdownGracePeriod: 500ms}
{shutdownGracePeriod: 30s, shutdownGracePeriodByPodPriority: [{priority: 0, shutdownGracePeriodSeconds: 5}]}
{crashLoopBackOff: {maxContainerRestartPeriod: 30s}}
{enforceNodeAllocatable: [pods, kube-reserved]}
{enforceNodeAllocatable: [pods, none]}
{enforceNodeAllocatable: [pod]}
{cgroupsPerQOS: false}
{hairpinMode: veth}
{reservedSystemCPUs: "0", systemReservedCgroup: /system.slice}
{reservedSystemCPUs: "0;1"}
{logging: {format: JSON}}
{logging: {format: json, vmodule: [{filePattern: a, verbosity: 1}]}}
{tracing: {samplingRatePerMillion: 2000000}}
{memoryThrottlingFactor: 1.5}
{enableSystemLogQuery: true}
{containerLogMaxFiles: 1}
{containerLogMonitorInterval: 1s}
{containerLogMaxSize: 100MB}
{podLogsDir: /var/log/pods/}
{showHiddenMetricsForVersion: "1.20"}
{tlsCipherSuites: [TLS_DHE_RSA_WITH_AES_256_GCM_SHA384]}
{tlsMinVersion: TLS1.2}
{authorization: {mode: RBAC}}
{systemReserved: {memory: 1GB}}
{kubeReserved: {storage: 1Gi}}
{kubeReserved: {cpu: -1m}}
{evictionHard: {memory.free: 100Mi}}
{evictionHard: {memory.available: 100MB}}
{evictionHard: {memory.available: "0"}}
{evictionHard: {nodefs.available: 110%}}
{evictionSoft: {memory.available: 750Mi}}
{evictionSoft: {memory.available: 750Mi}, evictionSoftGracePeriod: {memory.available: "90"}}
{evictionMinimumReclaim: {memory.available: 0%}}
{cpuManagerPolicy: static}
{cpuManagerPolicy: Static, reservedSystemCPUs: "0"}
{cpuManagerPolicyOptions: {full-pcpus-only: "true"}}
{cpuManagerPolicy: static, reservedSystemCPUs: "0", cpuManagerPolicyOptions: {full-cpus-only: "true"}}
{memoryManagerPolicy: static}
{memoryManagerPolicy: Static}
{memoryManagerPolicy: Static, reservedMemory: [{numaNode: 0, limits: {memory: 1Gi}}]}
{reservedMemory: [{numaNode: 0, limits: {cpu: 1}}]}
{qosReserved: {memory: "50"}}
{allowedUnsafeSysctls: [vm.max_map_count]}
{syncFrequency: -1s}
{flags: {node-labels: node-role.kubernetes.io/worker=}}
{flags: {node-labels: "a=b c"}}
{flags: {register-with-taints: a=b}}
{flags: {cloud-provider: aws}}
{flags: {node-ip: "192.0.2.5,192.0.2.6"}}
{flags: {eviction-hard: memory.available=1Gi}}
{flags: {max-pods: 1k}}
{flags: {image-gc-low-threshold: "90"}}
{flags: {system-reserved: "cpu=1,memory=1GB"}}
"""
KUBELET_ACCEPTS = """
{}
{port: 0, maxPods: 0, nodeLeaseDurationSeconds: 0, healthzPort: 0, syncFrequency: 0s, hairpinMode: ""}
{cpuCFSQuotaPeriod: 0.1s, imageGCHighThresholdPercent: 70, imageGCLowThresholdPercent: 0, imageMaximumGCAge: 3m}
{maxParallelImagePulls: 5, nodeStatusMaxImages: -1, containerLogMaxSize: 10M, containerLogMaxFiles: 2}
{shutdownGracePeriod: 30s, shutdownGracePeriodCriticalPods: 30s, showHiddenMetricsForVersion: "1.31"}
{cgroupsPerQOS: false, enforceNodeAllocatable: [none], logging: {format: json}, tlsMinVersion: VersionTLS13}
{systemReserved: {cpu: "0.1", memory: 100M, pid: "100", ephemeral-storage: 1Ki}, qosReserved: {memory: 50%}}
{evictionHard: {nodefs.available: 0%, imagefs.available: 100%, pid.available: 2.5%}, evictionSoft: {memory.available: 0%}}
{evictionSoft: {memory.available: 750Mi}, evictionSoftGracePeriod: {memory.available: 1m30s}, evictionMinimumReclaim: {memory.available: 0Mi}}
{cpuManagerPolicy: static, kubeReserved: {cpu: 100m}, cpuManagerPolicyOptions: {full-pcpus-only: "false"}}
{cpuManagerPolicy: static, flags: {reserved-cpus: "0"}}
{memoryManagerPolicy: Static, kubeReserved: {memory: 100Mi}, reservedMemory: [{numaNode: 0, limits: {memory: 200Mi}}]}
{allowedUnsafeSysctls: ["net.*", "kernel.msg*", net/core/somaxconn, kernel.sem], registerWithTaints: [{key: a/b, effect: NoExecute}]}
{maxPods: -1, flags: {max-pods: "0x10", node-labels: "node.kubernetes.io/a=,example.com/b=c,worker,", eviction-hard: memory.available<1Mi}}
{flags: {cloud-provider: external, register-with-taints: "a=b:NoSchedule,c:NoExecute", node-ip: "192.0.2.5,fd00::5"}}
"""
PROXY_REFUSES = """
{mode: IPVS}
{mode: userspace}
{iptables: {masqueradeBit: 32}}
{iptables: {minSyncPeriod: 1m}}
{mode: ipvs, ipvs: {minSyncPeriod: 10s, syncPeriod: 5s}}
{mode: ipvs, ipvs: {excludeCIDRs: [10.0.0.1]}}
{mode: ipvs, ipvs: {tcpTimeout: -1s}}
{mode: nftables, nftables: {masqueradeBit: -1}}
{conntrack: {maxPerCore: -1}}
{conntrack: {udpTimeout: -1s}}
{oomScoreAdj: 1001}
{configSyncPeriod: -1s}
{bindAddress: "0.0.0.0:10249"}
{metricsBindAddress: "localhost:10249"}
{metricsBindAddress: ":10249"}
{healthzBindAddress: "0.0.0.0:0"}
{nodePortAddresses: [10.0.0.1]}
{nodePortAddresses: [primary, 10.0.0.0/8]}
{detectLocalMode: clusterCIDR}
{detectLocalMode: BridgeInterface}
{detectLocalMode: ClusterCIDR, clusterCIDR: "10.0.0.0/16,10.1.0.0/16"}
{clientConnection: {burst: -1}}
{logging: {format: yaml}}
{showHiddenMetricsForVersion: "1.32"}
"""
PROXY_ACCEPTS = """
{mode: "", bindAddress: "", configSyncPeriod: 0s, iptables: {syncPeriod: 0s, minSyncPeriod: 0s}}
{metricsBindAddress: 0.0.0.0, healthzBindAddress: "[::]:10256", bindAddress: "::"}
{mode: iptables, ipvs: {excludeCIDRs: [x], minSyncPeriod: 1h}, nftables: {masqueradeBit: 99}}
{mode: ipvs, ipvs: {excludeCIDRs: [10.0.0.0/8], scheduler: lc, minSyncPeriod: 30s}}
{mode: nftables, nodePortAddresses: [primary], conntrack: {maxPerCore: 0}}
{detectLocalMode: InterfaceNamePrefix, detectLocal: {interfaceNamePrefix: cali}, clusterCIDR: "10.0.0.0/16,fd00::/48"}
"""
HEADINGS = {
    "kubelet": {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"},
    "kube-proxy": {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
    },
}
# Each is a component, a line from above, and whether it is refused.
CASES = [
    (component, line, refused)
    for component, text, refused in (
        ("kubelet", KUBELET_REFUSES, True),
        ("kubelet", KUBELET_ACCEPTS, False),
        ("kube-proxy", PROXY_REFUSES, True),
        ("kube-proxy", PROXY_ACCEPTS, False),
    )
    for line in text.strip().splitlines()
]


def settings(component, line):
    """The configuration and the flags."""
    document = HEADINGS[component] | yaml.safe_load(line)
    return document, document.pop("flags", {})


def kubeadm_file(component, line):
    document, flags = settings(component, line)
    listed = [{"name": name, "value": value} for name, value in flags.items()]
    api = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
    return yaml.safe_dump_all(
        [
            api | {"kind": "InitConfiguration", "nodeRegistration": {"kubeletExtraArgs": listed}},
            api | {"kind": "ClusterConfiguration", "kubernetesVersion": f"v{VERSION}"},
            document,
        ]
    )
