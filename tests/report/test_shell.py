import itertools
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.report.browser import opened
from tppnri.report import shell
from tppnri.report.shell.graph import arrange
from tppnri.report.shell.markup import MISSING

TEXT = "\"'><script>alert(1)</script>{0}&lt;"


def test_every_part_keeps_text_as_text(tmp_path):
    chart = shell.Chart([shell.Series([0, 1], [0, 1], name=TEXT)], TEXT, TEXT)
    parts = [
        shell.p(TEXT),
        shell.tiles({TEXT: TEXT}),
        shell.facts({TEXT: TEXT}),
        shell.warnings([TEXT]),
        shell.card(TEXT, TEXT),
        shell.table([shell.Column(TEXT, [TEXT], help=TEXT), shell.Column("number", [1], lambda _: TEXT)], name=TEXT),
        shell.draw_chart(chart),
        shell.draw_graph([TEXT, "b"], [shell.Arrow(0, 1, tooltip=TEXT)]),
        shell.draw_matrix(np.ones((1, 1)), [TEXT], [TEXT], TEXT, 1),
    ]
    sections = [shell.Section(TEXT, shell.tag("div", part, class_="part")) for part in parts]
    shell.write_page(tmp_path / "page.html", TEXT, TEXT, sections)
    with opened(tmp_path / "page.html") as page:
        assert (page.title(), page.locator("script").count()) == (TEXT, 1)
        assert [TEXT in text for text in page.locator(".part").all_text_contents()] == [True] * len(parts)


def test_the_script_draws_a_table_as_it_was_written(tmp_path):
    values = [0.5, np.nan, -2.0, 0.5001, np.inf, 0.0]
    columns = [
        shell.Column("label", list("bacbda")),
        shell.Column("size", values, bar=True),
        shell.Column("n", range(6)),
    ]
    tables = shell.table(columns), shell.table([shell.Column("none", [], bar=True)])
    shell.write_page(tmp_path / "page.html", "", tables, [])
    seen = []
    for scripts in (False, True):
        with opened(tmp_path / "page.html", java_script_enabled=scripts) as page:
            cells = page.locator("td").all()
            seen.append([(c.text_content(), c.get_attribute("class"), c.get_attribute("style") or "") for c in cells])
    written, drawn = ([(text, kind, style.replace(" ", "").rstrip(";")) for text, kind, style in each] for each in seen)
    assert drawn == written
    assert drawn[1:8:3] == [("0.5", "bar main", "--size:25%"), (MISSING, None, ""), ("-2", "bar accent", "--size:100%")]


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-9.5, -9.2), (1e-9, 4e-9), (3e9, 8e9), (1e6, 1e6 + 1), (2, 2)])
def test_points_are_drawn_where_the_axis_labels_say(low, high):
    series = shell.Series([0, 1, 2], [low, np.nan, high], "points")
    picture = ElementTree.fromstring(shell.draw_chart(shell.Chart([series], "x", "y")))
    ticks = [text for text in picture.iter("text") if text.get("text-anchor") == "end"]
    values, heights = (
        [float(tick.text.replace(",", "")) for tick in ticks],
        [float(tick.get("y")) - 4 for tick in ticks],
    )
    assert len(set(values)) == len(values) >= 2
    drawn = [float(point.split()[1].removesuffix("h0")) for point in picture.find("path").get("d").split("M")[1:]]
    scale = (heights[-1] - heights[0]) / (values[-1] - values[0])
    assert drawn == pytest.approx([heights[0] + (value - values[0]) * scale for value in (low, high)], abs=0.2)


@pytest.mark.parametrize("seed", range(25))
def test_nodes_never_overlap_and_arrows_run_from_source_to_target(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(2, 60 if seed % 2 else 8))
    labels = ["word " * rng.integers(0, 1 + seed % 12) + str(node) for node in range(count)]
    ends = np.unique([rng.choice(count, 2, replace=False) for _ in range(rng.integers(1, 3 * count))], axis=0)
    columns = rng.integers(0, 3, count).tolist() if seed % 5 == 0 else None
    drawing = arrange(labels, [shell.Arrow(*pair) for pair in ends.tolist()], columns)
    centres, halves = drawing.centres, drawing.half_sizes
    for one, other in itertools.combinations(range(count), 2):
        assert (np.abs(centres[one] - centres[other]) > halves[one] + halves[other]).any()
    assert ((centres > halves) & (centres + halves < drawing.size)).all()
    for points, nodes in ((drawing.curves[:, 0], ends[:, 0]), (drawing.heads[:, 0], ends[:, 1])):
        clearance = (np.abs(points - centres[nodes]) - halves[nodes]).max(1)
        assert ((clearance > 0) & (clearance < 20)).all()


def test_a_chain_reads_from_left_to_right():
    order = [3, 0, 4, 1, 2]
    drawing = arrange("abcde", [shell.Arrow(*pair) for pair in itertools.pairwise(order)])
    assert (np.diff(drawing.centres[order, 0]) > 0).all()
