---
- name: Make a cluster with tasks of one's own
  hosts: masters
  become: true
  gather_facts: false
  vars:
    repository: http://192.0.2.1/core:/stable:/v1.32/deb/
    cluster:
      kubernetes_version: "1.32.3"
      feature_gates:
        InPlacePodVerticalScaling: true
      # The rest is what any cluster needs in the lab: see ../shared/lab-inventory.yml.
      init_configuration:
        nodeRegistration: {ignorePreflightErrors: [SystemVerification]}
        skipPhases: [addon/coredns]
      kube_proxy_configuration:
        mode: nftables
        conntrack: {maxPerCore: 0}
      kubelet_configuration:
        evictionHard: {nodefs.available: 0%, imagefs.available: 0%}
        imageGCHighThresholdPercent: 100
  tasks:
    - name: Fetch the repository's key
      ansible.builtin.get_url:
        url: "{{ repository }}Release.key"
        dest: /usr/share/keyrings/kubernetes.asc
        mode: "0644"

    - name: Name the repository
      ansible.builtin.copy:
        content: "deb [signed-by=/usr/share/keyrings/kubernetes.asc] {{ repository }} /\n"
        dest: /etc/apt/sources.list.d/kubernetes.list
        mode: "0644"

    - name: Install the packages  # noqa: command-instead-of-module (the lab's nodes lack python3-apt)
      ansible.builtin.shell:
        cmd: >-
          apt-get update && apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-confold
          containerd kubeadm=1.32.3-* kubelet=1.32.3-* kubectl=1.32.3-*
        creates: /usr/bin/kubeadm

    - name: Configure containerd
      ansible.builtin.copy:
        src: containerd.toml
        dest: /etc/containerd/config.toml
        mode: "0644"
      notify: Restart containerd

    - name: Restart containerd now
      ansible.builtin.meta: flush_handlers

    - name: Forward packets
      lockstep.kubeadm.sysctl:
        name: net.ipv4.ip_forward
        value: 1

    - name: Queue more connections
      lockstep.kubeadm.sysctl:
        name: net.core.somaxconn
        min: 8192

    - name: Write the kubeadm file
      lockstep.kubeadm.kubeadm_config:
        settings: "{{ cluster }}"
        dest: /root/kubeadm.yaml

    - name: Write it with the filter too
      ansible.builtin.copy:
        content: "{{ cluster | lockstep.kubeadm.kubeadm_config }}"
        dest: /root/from-filter.yaml
        mode: "0600"

    - name: Run kubeadm init
      ansible.builtin.command:
        cmd: kubeadm init --config /root/kubeadm.yaml
        creates: /etc/kubernetes/admin.conf

  handlers:
    - name: Restart containerd
      ansible.builtin.systemd_service:
        name: containerd
        state: restarted
