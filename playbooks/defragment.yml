---
- name: Give etcd back its unused space, and clear a NOSPACE alarm
  hosts: "{{ query('lockstep.kubeadm.play_hosts', 'kube_control_plane') }}"
  strategy: linear
  gather_facts: false
  become: "{{ (lockstep_root | default('/', true)) == '/' }}"
  any_errors_fatal: true
  vars:
    __lockstep_playbook: defragment
  roles:
    - {role: lockstep.kubeadm.preflight, tags: [preflight, always]}
  tasks:
    - name: Carry out the plan
      ansible.builtin.import_role: {name: lockstep.kubeadm.kubeadm, tasks_from: run.yml}

    - name: Report
      ansible.builtin.import_role: {name: lockstep.kubeadm.kubeadm, tasks_from: report.yml}
