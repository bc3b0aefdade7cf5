import re

from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.codes import all_codes
from ansible_collections.lockstep.kubeadm.tools import reference
from support import PROJECT


def test_generated_files_are_current():
    stale = [p for p, text in reference.files().items() if not p.exists() or p.read_text() != text]
    assert not stale, "run `make generated`"


def test_every_code_in_use_is_explained():
    source = "".join(path.read_text() for path in (PROJECT / "plugins").rglob("*.py"))
    used = set(re.findall(r'(?:\.error|\.warning|\.note|Finding)\(\s*"([a-z-]+)"', source))
    assert len(used) > 20
    assert used <= set(all_codes())


def test_every_module_is_linked_into_the_collection():
    assert {p.resolve() for p in (PROJECT / "plugins/modules").glob("*.py")} == {
        p.resolve() for p in (PROJECT / "library").glob("*.py")
    }
