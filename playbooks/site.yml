---
- name: Bring the cluster to what the inventory says
  # With neither group, all hosts are taken, so that the check can say what is missing.
  hosts: "{{ query('lockstep.kubeadm.play_hosts', 'kube_control_plane', 'kube_node') }}"
  strategy: linear
  gather_facts: false
  become: "{{ (lockstep_root | default('/', true)) == '/' }}"
  any_errors_fatal: true
  pre_tasks:
    # The others go by what it finds, so it runs whatever --tags says.
    - name: Plan
      ansible.builtin.import_role: {name: lockstep.kubeadm.preflight}
      tags: [preflight, always]

    - name: Report, if there is nothing to do
      ansible.builtin.import_role: {name: lockstep.kubeadm.kubeadm, tasks_from: report.yml}
      when: __lockstep_plan.idle
      tags: [kubeadm]

    # Ansible starts a process for each task and host, even to skip it.
    - name: End the play for a host that the roles have no work on
      ansible.builtin.meta: end_host
      when: not __lockstep_part.busy
      tags: [always]

    - name: Bring nodes up to date that return from maintenance
      ansible.builtin.import_role: {name: lockstep.kubeadm.kubeadm, tasks_from: catch_up.yml}
      tags: [kubeadm]
  roles:
    - {role: lockstep.kubeadm.kernel, tags: [kernel]}
    - {role: lockstep.kubeadm.packages, tags: [packages]}
    - {role: lockstep.kubeadm.containerd, tags: [containerd]}
    - {role: lockstep.kubeadm.virtual_address, tags: [virtual_address]}
    - {role: lockstep.kubeadm.kubeadm, tags: [kubeadm]}
