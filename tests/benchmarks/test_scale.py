from benchmarks import scale


def test_a_simulated_world_is_recovered_by_both_methods(tmp_path):
    scale.write_world(tmp_path, 12, 12_000, seed=0)
    files = tmp_path / "events.csv", tmp_path / "truth.csv"
    ours, theirs = scale.fit(*files), scale.fit_adm4(*files, scale.adm4.Setting(1, 0.1, 0.9))
    assert ours["events"] == theirs["events"] > 10_000
    assert ours["F1"] > 0.9 and theirs["best F1"] > 0.9
