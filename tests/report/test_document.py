import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import tppnri
from tests.models import hawkes_events, hawkes_table, quick_model
from tests.report.browser import opened
from tests.report.results import AWKWARD, FIRST, SECOND, THIRD, chain, made_up
from tppnri.evidence import gather
from tppnri.report import figures
from tppnri.report.document import write_report

AXES = (("x", "width"), ("y", "height"))
SECTIONS = ["Graph", "Edges", "Timing", "Matrix", "Meaning", "Goodness of fit", "Training", "Data"]


@pytest.fixture
def view(tmp_path):
    def view(findings, **options):
        write_report(findings, tmp_path / "report.html")
        return opened(tmp_path / "report.html", **options)

    return view


def column(page, title):
    place = page.locator("#edge-table th").all_text_contents().index(title) + 1
    return [text.rstrip("\n") for text in page.locator(f"#edge-table td:nth-child({place})").all_text_contents()]


def read_cell(page, row, col):
    """What pointing at a cell of the matrix says, and the cell's opacity."""
    canvas = page.locator("canvas")
    size = canvas.bounding_box()["width"] / int(canvas.get_attribute("width"))
    canvas.hover(position={"x": (col + 0.5) * size, "y": (row + 0.5) * size})
    opacity = canvas.evaluate(f"canvas => canvas.getContext('2d').getImageData({col}, {row}, 1, 1).data[3] / 255")
    return page.locator(".matrix output").text_content(), opacity


def test_a_saved_report_shows_the_chain_in_the_users_own_words(tmp_path):
    model = chain()
    model.save(tmp_path)
    with opened(tmp_path / "report.html") as page:
        assert page.locator("h2").all_text_contents() == SECTIONS
        assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
        assert column(page, "Source") == list(model.edges()["source"])
        assert column(page, "Target") == list(model.edges()["target"])
        assert column(page, "Verdict") == ["edge"] * 2 + ["no edge"] * 4
        minutes, unit = column(page, "Delay")[0].split()
        assert (float(minutes), unit) == (pytest.approx(30, rel=0.3), "minutes")
        assert sorted(page.locator(".node title").all_text_contents()) == sorted(AWKWARD)
        titles = page.locator("#timing figcaption").all_text_contents()
        assert sorted(titles) == sorted([f"{FIRST} → {SECOND}", f"{SECOND} → {THIRD}"])
        assert "within chance" in page.locator("#goodness-of-fit b").first.text_content()
        assert "2024-03-01" in page.locator("#data .facts").text_content()

        first, second = model.labels_.index(FIRST), model.labels_.index(SECOND)
        assert read_cell(page, first, second) == (f"{FIRST} → {SECOND}: probability 1", 1)
        assert read_cell(page, second, first)[1] < 0.3


def test_arrowheads_touch_the_target_and_pointing_fades_other_edges(view):
    with view(chain().findings_) as page:
        nodes = {node.locator("title").text_content(): node for node in page.locator(".node").all()}
        for arrow in page.locator(".arrow").all():
            head = arrow.locator("polygon").bounding_box()

            def distance(label, head=head):
                box = nodes[label].bounding_box()
                gaps = [abs(box[at] + box[size] / 2 - head[at]) - box[size] / 2 for at, size in AXES]
                return max(gaps)

            assert f" → {min(nodes, key=distance)}\n" in arrow.locator("title").text_content()
        nodes[FIRST].hover()
        assert page.locator(".node.faded title").all_text_contents() == [THIRD]
        assert page.locator(".arrow.faded").count() == 1


def test_a_loaded_model_writes_the_same_report(tmp_path):
    chain().save(tmp_path / "first")
    tppnri.load(tmp_path / "first").save(tmp_path / "second")
    assert (tmp_path / "first/report.html").read_bytes() == (tmp_path / "second/report.html").read_bytes()


def test_500_types_can_be_sorted_filtered_paged_and_zoomed(view):
    findings = made_up(500, 500 * 499, selected=1500)
    listed = findings.edges.head(2500)
    with view(findings) as page:
        assert "of the 1,500 selected edges" in page.locator("#graph p").first.text_content()
        table = page.locator("#edge-table")
        table.get_by_role("button", name="Strength").click()
        by_strength = listed.sort_values("strength", ascending=False)["source"].tolist()
        assert column(page, "Source") == by_strength[:20]
        table.get_by_role("button", name="Next").click()
        assert column(page, "Source") == by_strength[20:40]
        for ascending in (False, True):  # either way, missing values come last
            table.get_by_role("button", name="Delay").click()
            assert column(page, "Target") == listed.sort_values("delay", ascending=ascending)["target"].tolist()[:20]
        table.get_by_role("button", name="Source").click()
        assert column(page, "Source") == sorted(listed["source"], key=lambda label: int(label[1:]))[:20]

        table.get_by_role("searchbox").fill("n7")
        around = listed.query("source == 'n7' or target == 'n7'")
        shown = zip(column(page, "Source"), column(page, "Target"), strict=True)
        assert set(shown) == set(zip(around["source"], around["target"], strict=True))

        page.get_by_label("Zoom in").check()
        edge = listed[listed["source"].str.len() + listed["target"].str.len() <= 6].iloc[0]
        said, opacity = read_cell(page, int(edge["source"][1:]), int(edge["target"][1:]))
        assert said.startswith(f"{edge['source']} → {edge['target']}:")
        assert opacity == pytest.approx(edge["probability"], abs=0.01)


def test_5000_types_make_a_small_page_that_finds_every_selected_edge(view, tmp_path):
    findings = made_up(5000, 100_000, selected=20_000)
    with view(findings) as page:
        assert page.locator("#edge-table output").text_content() == "1 to 20 of 21,000"
        assert "24,895,000 pairs were screened out" in page.locator("#edges").text_content()
        last = findings.selected.iloc[-1]
        page.locator("#edge-table").get_by_role("searchbox").fill(last["source"])
        shown = zip(*(column(page, title) for title in ("Rank", "Target", "Strength")), strict=True)
        assert ("20,000", last["target"], f"{last['strength']:.3f}") in set(shown)

        drawn = nx.Graph(
            title.split("\n")[0].split(" → ") for title in page.locator(".arrow title").all_text_contents()
        )
        assert len(drawn) == 60 and nx.is_connected(drawn) and drawn.has_edge(*findings.edges.iloc[0, :2])
        assert set(page.locator(".matrix .rows span").all_text_contents()) == set(drawn)
    assert (tmp_path / "report.html").stat().st_size < 3e6


@pytest.mark.parametrize("selected", [0, 3, 40])
def test_many_types_with_few_edges_still_fill_the_matrix(selected):
    findings = made_up(50_000, 100, selected)
    labels, arrows = figures.graph(findings)
    assert len(arrows) == min(selected, 30)
    assert len(shown := figures.heatmap(findings).labels) == 60 and set(labels) <= set(shown)


def test_a_method_without_probabilities_or_a_model_gets_the_sections_it_can_fill(view):
    events = hawkes_events()
    pairs = pd.DataFrame({"source": [0, 1], "target": [1, 0], "delay": np.nan, "selected": [True, False]})
    edges = pairs.assign(source=["a", "b"], target=["b", "a"], probability=np.nan, strength=[4, 1], status="inferred")
    types = pd.DataFrame({"type": events.labels, "count": events.counts})
    findings = made_up(3, 2, 1)._replace(edges=edges, types=types, evidence=gather(events, pairs, None))
    with view(findings) as page:
        assert page.locator("h2").all_text_contents() == [name for name in SECTIONS if name != "Goodness of fit"]
        assert page.locator("#edge-table th").all_text_contents() == ["Rank", "Source", "Target", "Strength", "Verdict"]
        assert (page.locator("#timing path.bars").count(), page.locator("#timing path.line").count()) == (1, 0)
        assert read_cell(page, 1, 0)[0] == "b → a: strength 1"
        assert "probab" not in page.locator("main").inner_text().lower()


def test_no_edges_and_warnings_are_said_first_and_fit_a_phone(view):
    findings = made_up(30, 870, selected=0)
    findings.summary["warnings"].append({"code": "rare_types", "message": "<b>" + "x" * 200})
    with view(findings, width=380) as page:
        assert "No edge was selected" in page.locator("header").text_content()
        assert page.locator("header li").all_text_contents() == ["<b>" + "x" * 200]
        assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_the_paper_variant_is_readable_without_scripts(view):
    model = quick_model(known={("a", "b"): True}).fit(hawkes_events())
    with view(model.findings_, java_script_enabled=False) as page:
        assert page.locator("h2").all_text_contents() == SECTIONS
        assert column(page, "Verdict")[0] == "edge (pinned)"
        assert "validation events" in page.locator("#training figcaption").nth(1).text_content()


def test_fitting_loads_no_plotting_or_graph_library(tmp_path):
    hawkes_table().to_csv(tmp_path / "events.csv", index=False)
    script = "import sys, tppnri.cli as cli; cli.main('fit events.csv --out run'.split()); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (tmp_path / "run/report.html").exists()
    assert not {"matplotlib", "networkx", "scipy.stats"} & set(done.stdout.split())
