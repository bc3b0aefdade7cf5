---
lockstep_feature_gates:
  InPlacePodVerticalScaling: true
# Container nodes can set only net.* keys. The reboot scenario has the others.
lockstep_sysctls:
  net.core.somaxconn: {min: 8192}
  net.ipv4.tcp_keepalive_time: 600
lockstep_node_labels:
  example.com/rack: "{{ inventory_hostname }}-rack"
# With CoreDNS, unlike the lab's other clusters.
lockstep_init_configuration:
  nodeRegistration: {ignorePreflightErrors: [SystemVerification]}
# So that kubeadm init, and taking it back, meet a file of the inventory's.
lockstep_encryption_keys: [{name: lab, secret: bGFiIGtleSwgYW5kIG5vdCBhIHJlYWwgc2VjcmV0ISE=}]
