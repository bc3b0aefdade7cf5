---
lockstep_control_plane_endpoint: 192.0.2.100:8443
lockstep_virtual_address: true
lockstep_settle_seconds: 1
# So that the upgrade has files and modes to keep.
lockstep_hardening: cis
# The password is "pa$ss#word".
lockstep_package_repository: http://deploy:pa%24ss%23word@192.0.2.1/private/core:/stable:/v{minor}/deb/
lockstep_network_manifests: [../../shared/network.yml, ../flannel.yml]
lockstep_extra_args:
  kube-apiserver:
    shutdown-watch-termination-grace-period: 2s
# With CoreDNS.
lockstep_init_configuration:
  nodeRegistration: {ignorePreflightErrors: [SystemVerification]}
# Debian 12 has containerd 1.6.20.
lockstep_allow: [runtime-version]
