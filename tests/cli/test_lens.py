from pathlib import Path

import pandas as pd

from tests.lens.worlds import team_tables
from tests.report.browser import opened

AWKWARD = "=<img src=x onerror=alert(1)>"


def test_fit_and_explain(run):
    links, attributes = team_tables()
    links["time"] = pd.to_datetime(links["time"], unit="h")
    links.astype(str).replace({"0": AWKWARD}).rename(columns={"source": "from"}).to_csv("links.csv", index=False)
    attributes.astype(str).replace({"0": AWKWARD}).rename(columns={"team": "<b>"}).to_csv("nodes.csv", index=False)
    assert "--source" in run("lens fit links.csv --out run").err
    assert (
        "On the test periods" in run("lens fit links.csv --source from --attributes nodes.csv --epochs 3 --out run").out
    )
    assert f"'{AWKWARD}" in Path("run/predictions.csv").read_text()

    near, far = (run(f"lens explain run --json --target {node} --source", AWKWARD).json() for node in (3, 1))
    assert near["probability"] > far["probability"] and near["features"] and near["neighbourhood"]["members"]
    with opened(Path("run/explanation.html")) as page:
        assert AWKWARD in page.inner_text("h1")
        assert page.locator(".graph .arrow").count() == len(far["diagram"])
    with opened(Path("run/report.html")) as page:
        assert page.inner_text("#input-table td") == "<b>"

    assert "its test" in run("lens explain run --source 1 --target 4 --at 1970-01-20").out
    for mistake in ("--target nobody", "--target 1", "--target 4 --at 1969-01-01", "--target 4 --out run/summary.json"):
        assert run(f"lens explain run --source 1 {mistake}").status == 2


def test_demo(run, monkeypatch):
    monkeypatch.setattr("tppnri.lens.checkins.NODES", 30)
    monkeypatch.setattr("tppnri.lens.dictionary.STEPS", 30)
    monkeypatch.setattr("tppnri.lens.neighbourhoods.SIZES", (2,))
    monkeypatch.setattr("tppnri.lens.audit.ATTRIBUTED_LINKS", 10)
    assert "nothing matters" in run("lens demo --out demo --epochs 2").out
    with opened(Path("demo/report.html")) as page:
        verdicts = page.locator("#planted-table td:last-child").all_inner_texts()
    assert [verdict.split()[0] for verdict in verdicts[1:]] == ["community", "location", "nothing"]
    assert 0 < run("lens explain demo --source 1 --target 2 --json").json()["probability"] < 1
