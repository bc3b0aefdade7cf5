"""Whatever README.md and docs/ show must work: commands, variables, inventories and playbooks.

Commands run in a scratch folder, on the demo inventory. Those that need a live cluster are only
parsed, and tests/install has those that install.
"""

import argparse
import json
import re
import shlex
import shutil
import textwrap
from typing import NamedTuple

import jsonschema
import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.audit import prometheus
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cli.main import parser
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.variables import lookup
from support import CASES, PROJECT, found, inventory, lockstep, run, write_tree

PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
FENCE = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")
DEMO = str(PROJECT / "inventories/demo")
SCHEMA = json.loads((PROJECT / "meta/variables.schema.json").read_text())
OFFLINE_COMMANDS = {None, "explain", "gates", "import", "lint", "new", "render", "sysctl"}
OFFLINE_PLAYBOOKS = {f"lockstep.kubeadm.{name}" for name in ("kernel", "render", "site")}
NOT_VARIABLES = {"lockstep_kubeadm", "lockstep_host", "lockstep_node", "lockstep_reach"}
NOT_VARIABLES |= {f"lockstep_{name}" for name in prometheus.HELP}
# All that a playbook may use if it is to run here: nothing that could change this machine.
HARMLESS = re.compile(
    r"lockstep\.kubeadm\.(kernel|kernel_info|sysctl|kubeadm_config|check_inventory|packages|containerd|site)"
    r"|ansible\.builtin\.(assert|debug|import_playbook)|name|register|when|failed_when|run_once"
)


class Block(NamedTuple):
    place: str
    text: str


class Loader(yaml.SafeLoader):
    pass


Loader.add_constructor("!unsafe", Loader.construct_scalar)
Loader.add_constructor("!vault", lambda *_: None)


def blocks(*languages):
    return [
        Block(f"{page.name}:{text.count(chr(10), 0, match.start()) + 1}", textwrap.dedent(match[2]))
        for page, text in ((page, page.read_text()) for page in PAGES)
        for match in FENCE.finditer(text)
        if match[1] in languages
    ]


def commands(script):
    """Each simple command's words, without variables and sudo before it or a redirection after."""
    script = re.sub(r"(?ms)<<-?'?(\w+)'?\n.*?^\1$", "", script).replace("\\\n", " ")
    for line in script.splitlines():
        lexer, words = shlex.shlex(line, posix=True, punctuation_chars=True), []
        lexer.whitespace_split = True
        for word in (*lexer, ";"):
            if word and set(word) <= set("|&;<>()"):
                yield from [tuple(words)] * bool(words)
                words = []
            elif words or not re.match(r"\w+=|sudo$", word):
                words.append(word)


def shown(*programs):
    """Each distinct command of these programs, with one place where it stands."""
    places = {
        words: block.place
        for block in blocks("sh", "bash")
        for words in commands(block.text)
        if words[0].rpartition("/")[2] in programs
    }
    return [pytest.param(list(words[1:]), id=f"{at} {words[-1]}") for words, at in places.items()]


def with_value(words, options, value):
    """The same words, with another value for these options."""
    words = [p for w in words for p in (w.split("=", 1) if w.split("=")[0] in options else [w])]
    return [
        value if before in options else word
        for before, word in zip(["", *words], words, strict=False)
    ]


def examples(test):
    chosen = (
        b
        for b in blocks("yaml", "yml")
        if test(yaml.load(b.text, Loader) if "\n---" not in b.text else None)
    )
    return [pytest.param(block.text, id=block.place) for block in chosen]


def play(folder, *words):
    """On the demo's hosts, which stay scratch roots whatever the words say."""
    words = with_value(words, ("-i", "--inventory"), DEMO)
    scratch = {"lockstep_root": f"{folder}/{{{{ inventory_hostname }}}}", "ansible_become": False}
    done = run(
        "ansible-playbook", *with_value(words, ("-l", "--limit"), "all"), "-e", json.dumps(scratch)
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("words", shown("lockstep"))
def test_lockstep(words, tmp_path):
    options = parser().parse_args(words)
    files = getattr(options, "files", [])
    if (
        options.command not in OFFLINE_COMMANDS
        or getattr(options, "kubeconfig", None)
        or getattr(options, "kubespray", None)
    ):
        return  # The parser has taken it.
    example = CASES / "clean-anchors.yaml"
    for name in set(files) - {"-"}:
        (tmp_path / name.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(example, tmp_path / name.lstrip("/"))
    words = [word.lstrip("/") if word in files else word for word in words]
    for names, value in (
        (("-i", "--inventory"), DEMO),
        (("--host",), "cp1"),
        (("--root",), tmp_path),
        (("--out",), tmp_path / "out"),
    ):
        words = with_value(words, names, str(value))
    done = lockstep(*words, cwd=tmp_path, stdin=example.read_text())
    # Whether a sysctl holds, or a file survives an upgrade, is an answer either way.
    asks = options.command == "sysctl" or getattr(options, "upgrade_to", None)
    assert done.returncode in ((0, 1) if asks else (0,)), done.stdout + done.stderr


@pytest.mark.parametrize("words", shown("ansible-playbook"))
def test_ansible_playbook(words, tmp_path):
    names = {word for word in words if word.startswith("lockstep.kubeadm.")}
    plain = not {"-e", "--extra-vars", "-K", "-k", "-J"} & set(words) and not any(
        "vault" in w or "--ask" in w for w in words
    )
    if names and names <= OFFLINE_PLAYBOOKS and plain:
        assert "changed=" in play(tmp_path, *words)
    else:
        write_tree(tmp_path, {"password": "open sesame"})
        words = with_value(words, ("--vault-password-file",), f"{tmp_path}/password")
        words = [
            PROJECT / "playbooks/kernel.yml"
            if w.endswith(".yml") and "@" not in w and before != "-i"
            else w
            for before, w in zip(["", *words], words, strict=False)
        ]
        assert "playbook: " in play(tmp_path, *map(str, words), "--syntax-check")


@pytest.mark.parametrize(
    "block", [b for b in blocks("python") if "lockstep_kubeadm" in b.text], ids=lambda b: b.place
)
def test_library(block, tmp_path):
    done = run("python", "-c", block.text, cwd=tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("words", shown("ansible-doc"))
def test_ansible_doc(words):
    done = run("ansible-doc", *words)
    assert (done.returncode, "lockstep.kubeadm" in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize("words", shown("make"))
def test_make(words):
    assert run("make", "--dry-run", *words, cwd=PROJECT).returncode == 0


@pytest.mark.parametrize("words", shown("python"))
def test_python(words):
    name = (
        words[1].removeprefix("ansible_collections.lockstep.kubeadm.").replace(".", "/")
        if words[0] == "-m"
        else words[0]
    )
    assert [
        path
        for base in ("", "molecule/")
        for end in ("", ".py")
        for path in PROJECT.glob(base + name + end)
    ]


@pytest.mark.parametrize(
    "text",
    examples(
        lambda data: (
            isinstance(data, dict)
            and any(map(lookup, filter(lambda k: str(k).startswith("lockstep_"), data)))
        )
    ),
)
def test_variables(text):
    variables = yaml.load(text, Loader)
    jsonschema.validate(variables, SCHEMA)
    known = {
        name.removeprefix("lockstep_"): value
        for name, value in variables.items()
        if name.startswith("lockstep_") and "{{" not in repr(value).replace("{'", "")
    }
    assert found(inventory({"cp1": {}}, **known).findings) == set()


def is_hosts(data):
    return isinstance(data, dict) and {"all", "kube_control_plane", "kube_node"} & set(data)


@pytest.mark.parametrize(
    "text", [*examples(is_hosts), *(b.text for b in blocks("ini") if "[kube_" in b.text)]
)
def test_hosts(text, tmp_path):
    """The page may give the version and the endpoint in another block."""
    rest = "[all:vars]\nlockstep_kubernetes_version=1.32.3\nlockstep_control_plane_endpoint=k8s.example.com\n"
    done = lockstep("lint", "-i", write_tree(tmp_path, {"0-rest": rest, "hosts": text}))
    assert done.returncode == 0, done.stdout + done.stderr


def is_playbook(data):
    return (
        isinstance(data, list)
        and isinstance(data[0], dict)
        and {"hosts", "ansible.builtin.import_playbook"} & set(data[0])
    )


@pytest.mark.parametrize("text", examples(is_playbook))
def test_playbook(text, tmp_path):
    plays = yaml.load(text, Loader)
    used = [
        key
        for p in plays
        for part in ("pre_tasks", "tasks", "post_tasks", "handlers")
        for task in p.get(part, ())
        for key in task
    ]
    used += [
        role["role"] if isinstance(role, dict) else role
        for p in plays
        for role in p.get("roles", ())
    ]
    used += [p.get("ansible.builtin.import_playbook", "name") for p in plays]
    own = ("-i", "", str(write_tree(tmp_path, {"own.yml": text}) / "own.yml"))
    if all(map(HARMLESS.fullmatch, used)) and not re.search(r"\broot: (?!.*lockstep_root)", text):
        assert "failed=0" in play(tmp_path / "roots", *own)
    else:
        assert "playbook: " in play(tmp_path, *own, "--syntax-check")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_names_exists(page):
    text, missing = page.read_text(), []
    missing += [
        name
        for name in re.findall(r"(?<![\w/.-])lockstep_[a-z]\w*", text)
        if not lookup(name) and name not in NOT_VARIABLES
    ]
    for name in re.findall(r"(?<![\w.])lockstep\.kubeadm\.([a-z_]+)", text):
        places = (
            f"playbooks/{name}.yml",
            f"roles/{name}",
            f"library/{name}.py",
            f"plugins/filter/{name}.yml",
            f"plugins/lookup/{name}.yml",
        )
        missing += [name] * (not any((PROJECT / place).exists() for place in places))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", text)):
        path = page.parent / target if target else page
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor and path.exists() else ()
        anchors = [
            re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
        ]
        missing += [f"{target}#{anchor}"] * (not path.exists() or anchor not in ("", *anchors))
    subparsers = next(
        a for a in parser()._actions if isinstance(a, argparse._SubParsersAction)
    ).choices
    for name, rest in re.findall(r"`lockstep ([a-z]+)([^`]*)`", text):
        usage = subparsers[name].format_help() if name in subparsers else ""
        missing += [
            f"{name} {flag}"
            for flag in ("usage", *re.findall(r"--[a-z-]+", rest))
            if flag not in usage
        ]
    assert missing == []


def test_every_shell_block_is_valid():
    scripts = blocks("sh", "bash")
    assert len(scripts) > 10
    assert [b.place for b in scripts if run("bash", "-n", stdin=b.text).returncode] == []
