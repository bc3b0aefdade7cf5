---
lockstep_control_plane_endpoint: 192.0.2.100:8443
lockstep_virtual_address: true
lockstep_settle_seconds: 2
lockstep_hardening: cis
lockstep_extra_args:
  kube-apiserver:
    # Or each API server waits 30 s for its watches before it ends.
    shutdown-watch-termination-grace-period: 2s
    admission-control-config-file:
      content:
        apiVersion: apiserver.config.k8s.io/v1
        kind: AdmissionConfiguration
        plugins: [{name: PodSecurity, path: pod-security.yaml}]
lockstep_control_plane_files:
  pod-security.yaml:
    content:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: "{{ enforced | default('privileged') }}"}
      exemptions: {namespaces: [kube-system, lab-network]}
lockstep_registry_cas:
  192.0.2.1:5000: {src: /var/tmp/lockstep-lab/running/registry/ca.crt}
lockstep_registry_logins:
  192.0.2.1:5000: {username: deploy, password: 'p"a$s#w0rd'}
lockstep_containerd_configuration:
  metrics: {address: "127.0.0.1:1338"}
lockstep_network_manifests: []
lockstep_network_charts:
  - name: network
    chart: lab-network
    version: 1.0.0
    repository: http://192.0.2.1/charts
    namespace: lab-network
    values: {image: "lab.test/network:1", note: "{{ note | default('first') }}"}
