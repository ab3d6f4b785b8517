import io

import pandas as pd


def test_table_and_single_event(run):
    events = pd.read_csv("events.csv").replace({"a": "=a"})
    events["time"] = pd.to_datetime(events["time"].round(3) * 60, unit="s").dt.strftime("%Y-%m-%dT%H:%M:%S.%f")
    events.to_csv("events.csv", index=False)
    assert run("fit events.csv --out run").status == 0

    table = pd.read_csv(io.StringIO(run("explain run events.csv").out))
    assert table["row"].tolist() == events.index.tolist()
    assert "'=a" in set(table["parent_type"]) & set(table["root_type"])
    assert table["parent_type"].isna().equals(table["depth"] == 0)
    listed = run("explain run events.csv --json").json()["events"]
    assert [event["parent_row"] is None for event in listed] == (table["depth"] == 0).tolist()

    row = table["depth"].idxmax()
    result = run(f"explain run events.csv --row {row} --json").json()
    assert result["time"] == table["time"][row]
    assert result["causes"][0]["row"] == table["parent_row"][row]
    assert result["chain"][0]["row"] == table["root_row"][row]
    assert "chain of causes" in run(f"explain run events.csv --row {row}").out
    assert "its own root cause" in run("explain run events.csv --row 0").out
    assert run("explain run events.csv --row 99999").status == 2
    assert run("explain run events.csv --out run/edges.csv").status == 2
