---
- name: Check the inventory
  lockstep.kubeadm.check_inventory:
    scope: stated
  run_once: true

# A host that does not answer is reported as unverified, with the rest.
- name: Look at the host
  lockstep.kubeadm.audit_host:
  ignore_unreachable: true

- name: Read the cluster from the first control-plane host that can
  lockstep.kubeadm.audit_cluster:
  loop: "{{ groups.kube_control_plane | default([]) }}"
  delegate_to: "{{ item }}"
  ignore_unreachable: true
  run_once: true

- name: Compare with the inventory
  lockstep.kubeadm.audit_report:
  run_once: true
