---
lockstep_kubernetes_version: "1.32.3"
lockstep_cluster_name: search
# A load balancer of your own, in front of port 6443 of the three control-plane hosts.
lockstep_control_plane_endpoint: k8s.example.com:6443
lockstep_network_manifests:
  - https://github.com/flannel-io/flannel/releases/download/v0.28.9/kube-flannel.yml

lockstep_feature_gates:
  InPlacePodVerticalScaling: true
lockstep_extra_args:
  kube-apiserver:
    profiling: false
  etcd:
    quota-backend-bytes: 4294967296
lockstep_cluster_configuration:
  apiServer:
    certSANs: [api.example.com]
lockstep_registry_mirrors:
  docker.io: [https://mirror.example.com]
lockstep_sysctls:
  fs.inotify.max_user_instances: {min: 512}
