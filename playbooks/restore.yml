---
- name: Take the cluster back to the archive in lockstep_restore
  hosts: "{{ query('lockstep.kubeadm.play_hosts', 'kube_control_plane', 'kube_node') }}"
  strategy: linear
  gather_facts: false
  become: "{{ (lockstep_root | default('/', true)) == '/' }}"
  any_errors_fatal: true
  vars:
    __lockstep_playbook: restore
  roles:
    - {role: lockstep.kubeadm.preflight, tags: [preflight, always]}
  tasks:
    - name: Prepare the fresh control-plane hosts
      when: __lockstep_part.new
      block:
        - name: Set the kernel up
          ansible.builtin.import_role: {name: lockstep.kubeadm.kernel}

        - name: Install the packages
          ansible.builtin.import_role: {name: lockstep.kubeadm.packages}

        - name: Set containerd up
          ansible.builtin.import_role: {name: lockstep.kubeadm.containerd}

        - name: Serve the virtual address
          ansible.builtin.import_role: {name: lockstep.kubeadm.virtual_address}

        - name: Write the kubeadm file
          lockstep.kubeadm.kubeadm_config:

    - name: Carry out the plan
      ansible.builtin.import_role: {name: lockstep.kubeadm.kubeadm, tasks_from: run.yml}

    - name: Report
      ansible.builtin.import_role: {name: lockstep.kubeadm.kubeadm, tasks_from: report.yml}
