---
# How to reach the lab's nodes, and what any cluster needs there. None of it suits real hosts.
all:
  vars:
    ansible_ssh_common_args: -F /var/tmp/lockstep-lab/running/ssh_config
    ansible_python_interpreter: /usr/bin/python3
    ansible_pipelining: true

    lockstep_kubernetes_version: "1.32.3"
    lockstep_timeout: 120
    lockstep_kubeconfig: /var/tmp/lockstep-lab/running/admin.conf
    lockstep_package_repository: http://192.0.2.1/core:/stable:/v{minor}/deb/
    lockstep_registry_mirrors:
      registry.k8s.io: [http://192.0.2.1]
      lab.test: [http://192.0.2.1]
    lockstep_network_manifests: [../../shared/network.yml]
    # A container has no kernel configuration to verify. Only the scenario cluster needs CoreDNS.
    lockstep_init_configuration:
      nodeRegistration: {ignorePreflightErrors: [SystemVerification]}
      skipPhases: [addon/coredns]
    lockstep_join_configuration:
      nodeRegistration: {ignorePreflightErrors: [SystemVerification]}
    # The image has only nft, and a container may not size the conntrack table.
    lockstep_kube_proxy_configuration:
      mode: nftables
      conntrack: {maxPerCore: 0}
    # The disk is the lab host's, however full that is.
    lockstep_kubelet_configuration:
      evictionHard: {nodefs.available: 0%, imagefs.available: 0%}
      imageGCHighThresholdPercent: 100
