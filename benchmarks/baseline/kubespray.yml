---
# Kubespray's variables for the lab. All else is its default, but for etcd, which runs as Lockstep's does.
kube_version: 1.32.3
etcd_deployment_type: kubeadm
etcd_version: 3.5.16
etcd_image_repo: registry.k8s.io/etcd
etcd_image_tag: 3.5.16-0
containerd_version: 1.7.24
runc_version: 1.1.15

# The lab has no way out, and none of these images or programs.
containerd_registries_mirrors:
  - {prefix: registry.k8s.io, mirrors: &lab [{host: "http://192.0.2.1", capabilities: [pull, resolve]}]}
  - {prefix: lab.test, mirrors: *lab}
  - {prefix: docker.io, mirrors: *lab}
kube_network_plugin: custom_cni
enable_nodelocaldns: false
enable_dns_autoscaler: false
ping_access_ip: false

# What a node in a container needs. For containerd 1.7, kubespray has no variables for three of these
# settings, so they follow another value's text.
containerd_max_container_log_line_size: |-
  16384
      restrict_oom_score_adj = true
      cni.bin_dir = "/opt/cni/bin"
containerd_runc_runtime:
  name: runc
  engine: ""
  root: ""
  type: |-
    io.containerd.runc.v2"
              privileged_without_host_devices = true # "
  base_runtime_spec: cri-base.json
  options: {SystemdCgroup: "true", BinaryName: /usr/local/bin/runc}
containerd_base_runtime_spec_rlimit_nofile: 20000
# kubeadm's Job must end within 15 s, and in the lab it often does not.
kubeadm_ignore_preflight_errors: [SystemVerification, CreateJob]
kube_proxy_conntrack_max_per_core: 0
# In the role `node`, nftables would only mean a modprobe, which a container cannot do.
kube_proxy_mode: "{{ 'iptables' if role_path | default('') | basename == 'node' else 'nftables' }}"
kubelet_config_extra_args:
  evictionHard: {nodefs.available: 0%, imagefs.available: 0%}
  imageGCHighThresholdPercent: 100
