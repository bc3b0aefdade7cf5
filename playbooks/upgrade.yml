---
- name: Bring the cluster to lockstep_kubernetes_version
  hosts: "{{ query('lockstep.kubeadm.play_hosts', 'kube_control_plane', 'kube_node') }}"
  strategy: linear
  gather_facts: false
  become: "{{ (lockstep_root | default('/', true)) == '/' }}"
  any_errors_fatal: true
  vars:
    __lockstep_playbook: upgrade
  roles:
    - {role: lockstep.kubeadm.preflight, tags: [preflight, always]}
    - {role: lockstep.kubeadm.kubeadm, tags: [kubeadm]}
