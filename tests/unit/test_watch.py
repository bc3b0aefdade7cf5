"""A kubelet's step must outlast the static pods that the new kubelet makes anew."""

from ansible_collections.lockstep.kubeadm.plugins.module_utils.job import watch
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.processes import Process
from simulation.procedures import running


class Timeline(Machine):
    """Each process lives from one second to another."""

    def __init__(self, root, lives):
        super().__init__(str(root))
        self.lives = lives
        self.time = 100

    def monotonic(self):
        return self.time

    def sleep(self, seconds):
        self.time += seconds

    def processes(self, program):
        return [
            Process(pid, str(pid), [program], begins)
            for pid, (begins, ends) in enumerate(self.lives)
            if begins <= self.time < ends
        ]


def test_a_second_process_beside_the_old_one_begins_the_wait_again(tmp_path):
    machine = Timeline(tmp_path, [(0, 107), (103, 106), (110, 999)])
    watch.until_settled(machine, [watch.Watch("etcd", bystander=True)], (), 0, 60, settle=5)
    assert machine.time == 115


def test_a_kubelet_with_static_pods_settles_whatever_the_inventory_says():
    cluster = running(("cp1", "w1"))
    plan = cluster.succeed("restart", restart=["kubelet"], settle_seconds=1).plan
    jobs = {host: own.job for step in plan.steps for host, own in getattr(step, "jobs", {}).items()}
    assert {host: job.settle for host, job in jobs.items()} == {"cp1": 5, "w1": 1}
