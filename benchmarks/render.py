"""A warm `render` of 1,000 different settings against `yaml.safe_dump`: python benchmarks/render.py"""

import statistics
import time
from collections.abc import Callable

import yaml

import lockstep_kubeadm as lockstep

VERSIONS = ("1.29.4", "1.30.3", "1.31.4", "1.32.3", "1.33.4", "1.34.3")


def settings(number: int) -> dict[str, object]:
    return {
        "kubernetes_version": VERSIONS[number % len(VERSIONS)],
        "cluster_name": f"cluster-{number}",
        "node_name": f"node-{number}",
        "node_address": f"192.168.{number // 250}.{number % 250 + 1}",
        "pod_subnet": f"10.{128 + number % 100}.0.0/16",
        "feature_gates": {"MemoryQoS": number % 2 == 0, "ContextualLogging": True},
        "extra_args": {"kube-apiserver": {"max-requests-inflight": 400 + number}},
        "kubelet_configuration": {"maxPods": 50 + number % 150},
    }


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    many = [settings(number) for number in range(1000)]
    documents = [document for one in many for document in yaml.safe_load_all(lockstep.render(one))]
    rounds = [
        (
            seconds(lambda: [lockstep.render(one) for one in many]),
            seconds(lambda: [yaml.safe_dump(document) for document in documents]),
        )
        for _ in range(3)
    ]
    rendering, dumping = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"render / safe_dump: {rendering / dumping:.1f} (goal 5; {rendering:.2f} s / {dumping:.2f} s)"
    )


if __name__ == "__main__":
    main()
