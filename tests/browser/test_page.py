"""The HTML report in Chromium."""

import pytest
import screenshot
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.audit import page
from simulation.loopback import Loopback
from support import lockstep

RED = "rgb(198, 40, 40)"
MARKUP = "</style></script><img src=x onerror=\"document.title='taken'\"> {{ 6 * 7 }} é"


@pytest.fixture(scope="module")
def tab():
    if not screenshot.chromium():
        pytest.skip("the audit's page is not tried in a browser: Chromium is not on the PATH")
    with screenshot.browser(1280, 860) as opened:
        yield opened


@pytest.fixture(scope="module")
def thousand(tmp_path_factory):
    page.save(
        str(path := tmp_path_factory.mktemp("page") / "a.html"), page.html(screenshot.example())
    )
    return path


def test_at_a_thousand_nodes_the_odd_ones_are_on_the_first_screen(tab, thousand):
    events = []
    for name in ("request", "console", "pageerror"):
        tab.on(name, lambda event: events.append(getattr(event, "url", event)))
    tab.goto(thousand.as_uri())
    assert events == [thousand.as_uri()]
    red = tab.eval_on_selector_all(
        "td",
        f"""cells => cells.filter(c => getComputedStyle(c).backgroundColor == '{RED}').map(c => {{
            const box = c.getBoundingClientRect(), head = c.closest('table').rows[1].cells[c.cellIndex - 1];
            return [c.parentNode.cells[0].innerText, head.dataset.nodes, c.innerText, box.top < innerHeight];
        }})""",
    )
    assert red == [
        ["ImageVolume", "cp2", "true", True],
        ["InPlacePodVerticalScaling", "w417", "false", True],
        ["vm.max_map_count", "w88 w89", "262144, 65530 after boot", True],
    ]
    assert tab.locator("#gates thead th[data-nodes]").count() == 9
    assert set(tab.locator("td.unverified").all_inner_texts()) == {"?", "1.32.3?"}
    assert [tab.locator(f"#map i.{state}").count() for state in ("ok", "odd", "unverified")] == [
        995,
        4,
        1,
    ]


def test_a_node_is_found_by_its_name_or_its_square(tab, thousand):
    tab.goto(thousand.as_uri())
    tab.get_by_label("Find a node").fill("w41")
    assert (tab.locator("article:visible").count(), tab.locator("th.found").count()) == (0, 3)
    tab.locator("#map i[title=w417]").click()
    assert tab.locator("article:visible code").all_inner_texts() == [
        "drift",
        "gate-conflict",
        "hand-edit",
    ]


def test_a_phone_scrolls_the_tables_and_not_the_page(tab, thousand):
    tab.set_viewport_size({"width": 390, "height": 800})
    tab.goto(thousand.as_uri())
    wide = tab.evaluate("document.documentElement.scrollWidth")
    tab.set_viewport_size({"width": 1280, "height": 860})
    assert wide == 390


def test_text_from_the_cluster_stays_text(tab, tmp_path):
    def tweak(item):
        if item["metadata"]["name"] == "w1":
            item["metadata"]["name"] = MARKUP.replace("/", "")

    by_hand = {("cp1", "kube-scheduler"): {"flags": [f"--<b>={MARKUP}"]}}
    with Loopback.of(tweak=tweak, by_hand=by_hand, refused={"img": (503, MARKUP)}).running(
        tmp_path
    ) as kubeconfig:
        done = lockstep("audit", "--kubeconfig", kubeconfig, "--format=html", "--timeout=60")
    assert done.returncode == 1
    tab.set_content(done.stdout)
    assert (tab.locator("img, b").count(), tab.locator("script").count()) == (0, 1)
    assert tab.title().startswith("Lockstep audit")
    assert tab.locator("#gates td.odd").inner_text() == MARKUP
    assert MARKUP in tab.locator("article.error").first.inner_text()
    assert MARKUP.replace("/", "") in tab.eval_on_selector_all(
        "#map i", "all => all.map(i => i.title)"
    )
