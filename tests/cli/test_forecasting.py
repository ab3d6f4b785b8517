import io
from pathlib import Path

import pandas as pd
import pytest

import tppnri
from tests.models import hawkes_events, hawkes_model, hawkes_table
from tppnri import ops

WINDOW = "--start 0 --end 30"


@pytest.fixture(autouse=True)
def saved_model(run):
    hawkes_model().save("run")


def test_score(run):
    result = run(f"score run events.csv {WINDOW} --json").json()
    assert result["log_likelihood"] == pytest.approx(hawkes_model().score(hawkes_events()))
    assert result["gain"] > 0 and [row["type"] for row in result["types"]] == ["a", "b", "c"]
    assert f"{result['log_likelihood']:.4f} nats" in run(f"score run events.csv {WINDOW}").out


def test_score_with_a_history_file(run):
    hawkes_table().query("time < 20").to_csv("early.csv", index=False)
    hawkes_table().query("time >= 20").to_csv("late.csv", index=False)
    apart = run("score run late.csv --history early.csv --start 20 --end 30 --json").json()
    together = run("score run events.csv --start 20 --end 30 --json").json()
    assert apart["log_likelihood"] == pytest.approx(together["log_likelihood"])


def test_predict(run):
    result = run(f"predict run events.csv {WINDOW} --horizon 2 --out next.csv --json").json()
    expected = hawkes_model().predict(hawkes_events(), 2)
    pd.testing.assert_frame_equal(pd.DataFrame(result["types"]), expected.types)
    assert pd.read_csv("next.csv")["median_wait"][::3].tolist() == pytest.approx(expected.sequences["median_wait"])
    assert "median_wait" in run("predict run events.csv").out


def test_intensity(run):
    table = pd.read_csv(io.StringIO(run(f"intensity run events.csv {WINDOW} --at 7 3.5").out))
    expected = hawkes_model().intensity(hawkes_events(), [7, 3.5])
    assert table["intensity"].tolist() == pytest.approx(expected.to_numpy().ravel())
    assert table.iloc[4, :3].tolist() == [0, 3.5, "b"]
    assert len(run("intensity run events.csv --points 5 --json").json()["intensities"]) == 20 * 5 * 3


def test_simulated_events_read_back_and_fit_their_model(run):
    assert run("simulate run --duration 50 --sequences 40 --out drawn.csv").status == 0
    assert run("score run drawn.csv --start 0 --end 50 --json").json()["p_value"] > 0.01
    run("simulate run --duration 50 --sequences 40 --without-edge a b --out drawn.csv")
    assert run("score run drawn.csv --start 0 --end 50 --json").json()["types"][1]["p_value"] < 1e-6
    drawn = pd.read_csv(io.StringIO(run(f"simulate run --history events.csv {WINDOW} --without-source a").out))
    assert set(drawn["type"]) == {"b", "c"} and drawn["time"].between(30, 50).all()


@pytest.mark.parametrize("pattern", [None, "%d.%m.%Y %H:%M:%S"])
def test_a_model_of_dates_remembers_how_to_read_and_writes_dates(run, pattern):
    table = hawkes_table().rename(columns={"time": "when", "type": "what"})
    table["when"] = (pd.Timestamp("2024-03-01") + pd.to_timedelta((table["when"] * 60).round(), "s")).dt.strftime(
        pattern or "%Y-%m-%d %H:%M:%S"
    )
    table.to_csv("dated.csv", index=False)
    spelling = ["--time-format", pattern] if pattern else []
    fit = "fit dated.csv --time when --type what --variant paper --epochs 2 --max-lag 5min --out run"
    assert run(fit, *spelling).status == 0 and tppnri.load("run").max_lag == 300
    assert run("predict run dated.csv --horizon 1min --json").json()["horizon"] == 60
    count = run("simulate run --history dated.csv --duration 10min --out more.csv --json").json()["count"]
    assert "2024" in Path("more.csv").read_text().splitlines()[1]
    assert run("score run more.csv --history dated.csv --json").json()["events"] == count


def test_the_benchmark_comes_with_its_truth(run):
    facts = run("simulate --benchmark power --types 20 --sequences 9 --out a.csv --truth t.csv --json").json()
    assert (facts["count"], facts["end"]) == (len(pd.read_csv("a.csv")), 20)
    assert len(pd.read_csv("t.csv")) == 20 * 19


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("simulate", "--benchmark"),
        ("simulate run --end 5", "--duration"),
        ("simulate --benchmark exp --duration 5", "--duration"),
        ("simulate run --history events.csv --out events.csv", "overwritten"),
        ("predict run events.csv --out events.csv", "overwritten"),
        ("predict run events.csv --out run/edges.csv", "overwritten"),
        ("intensity run events.csv --out run/types.csv", "overwritten"),
        ("simulate run --out run/model.safetensors", "overwritten"),
        ("simulate run/model.safetensors --out run/model.safetensors", "overwritten"),
        ("predict run events.csv --horizon 2h", "a number"),
        ("intensity run events.csv --at noon", "noon"),
        ("intensity run events.csv --out absent/file.csv", "folder that exists"),
    ],
)
def test_a_mistake_gets_status_2(run, line, cause):
    outcome = run(line)
    assert outcome.status == 2 and cause in outcome.err


def test_a_damaged_model_is_named(run):
    Path("run/model.safetensors").write_bytes(Path("run/model.safetensors").read_bytes()[:-10])
    outcome = run("score run events.csv")
    assert outcome.status == 2 and "model.safetensors is damaged" in outcome.err


def test_check_fails_when_a_backend_does(run, monkeypatch):
    result = run("check --json").json()
    assert result["passed"] and any(row["backend"] == "cpu" and row["available"] for row in result["backends"])
    wrong = ops.BackendCheck(**{**result["backends"][0], "available": True, "passed": False, "error": 0.5})
    monkeypatch.setattr(ops, "check_backends", lambda: [wrong])
    outcome = run("check")
    assert outcome.status == 1 and "FAILED" in outcome.out


def test_a_short_history_draws_no_advice_on_fitting(run):
    hawkes_table().head(4).to_csv("few.csv", index=False)
    outcome = run("predict run few.csv")
    assert (outcome.status, outcome.err) == (0, "")
