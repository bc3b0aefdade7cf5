"""Named sets of sysctls for workloads, each from its maker's documentation."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Profile(NamedTuple):
    sysctls: dict[str, Any]
    source: str


PROFILES: Mapping[str, Profile] = {
    "elasticsearch": Profile(
        {"vm.max_map_count": {"min": 262144}},
        "https://www.elastic.co/guide/en/elasticsearch/reference/8.15/vm-max-map-count.html",
    ),
    # Elastic now recommends more than a node needs to start.
    "elasticsearch-recommended": Profile(
        {"vm.max_map_count": {"min": 1048576}},
        "https://www.elastic.co/docs/deploy-manage/deploy/self-managed/vm-max-map-count",
    ),
    "opensearch": Profile(
        {"vm.max_map_count": {"min": 262144}},
        "https://github.com/opensearch-project/documentation-website/blob/main/"
        "_install-and-configure/install-opensearch/index.md",
    ),
    "redis": Profile(
        {"vm.overcommit_memory": 1},
        "https://github.com/redis/redis-doc/blob/master/docs/management/admin.md",
    ),
    "many-pods": Profile(
        {
            "fs.inotify.max_user_watches": {"min": 524288},
            "fs.inotify.max_user_instances": {"min": 512},
        },
        "https://github.com/kubernetes-sigs/kind/blob/main/site/content/docs/user/known-issues.md",
    ),
}
