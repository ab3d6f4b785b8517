"""What is timed: each feature's command line, and the call that does its work in Python."""

import pickle
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import tppnri
from benchmarks.features.inputs import Network, World
from tppnri import hawkes, lens, metrics, plots
from tppnri.adapters.tick import HawkesTPPNRI

EPOCHS, HORIZON = 2, 1.0
FORMATS = {
    "CSV": "numbers.csv",
    "CSV, gzipped": "numbers.csv.gz",
    "CSV with ISO dates": "iso.csv",
    "CSV with day-first dates": "day-first.csv",
    "whitespace table": "spaces.txt",
    "Parquet": "numbers.parquet",
    "JSON Lines": "numbers.jsonl",
    "JSON": "numbers.json",
    "xlsx": "numbers.xlsx",
    "xls": "numbers.xls",
    "ods": "numbers.ods",
}


class Feature(NamedTuple):
    """`command` and `call` take the input and prepare, off the clock, what is then timed."""

    name: str
    input: str | None  # a key of `make_inputs`
    command: Callable[[Any], list[Any]] | None
    call: Callable[[Any], Callable[[], object]] | None = None


def reader(title: str, name: str) -> Feature:
    return Feature(f"Read {title}", name, lambda f: ["inspect", f.path], lambda f: partial(tppnri.read_events, f.path))


def fit(title: str, world: str, folder: str, **parameters: Any) -> Feature:
    flags = [f"--{name}={value}" for name, value in parameters.items()]
    return Feature(
        f"Fit {title}",
        world,
        lambda w: ["fit", w.csv, "--out", w.place(folder), *flags],
        lambda w: partial(tppnri.TPPNRI(**parameters).fit, w.events),
    )


def variant(name: str, world: str, **parameters: Any) -> list[Feature]:
    """A fit, and the questions that its model answers."""

    def question(title: str, line: Callable[[World], list[Any]], call: Callable[[Any, Any], object]) -> Feature:
        return Feature(
            f"{title}, {name}",
            world,
            lambda w: [title.split()[0].lower(), w.result(name, **parameters), *line(w)],
            lambda w: partial(call, tppnri.load(w.result(name, **parameters)), w.events),
        )

    def out(w: World) -> list[Any]:
        return ["--out", w.place("table.csv")]

    return [
        fit(f"the {name} variant" + (f", {EPOCHS} epochs" if parameters else ""), world, name, **parameters),
        question("Score", lambda w: [w.csv], lambda model, events: model.goodness_of_fit(events)),
        question(
            "Predict",
            lambda w: [w.csv, "--horizon", HORIZON, *out(w)],
            lambda model, events: model.predict(events, HORIZON),
        ),
        question(
            "Simulate",
            lambda w: ["--sequences", w.sequences, *out(w)],
            lambda model, events: model.simulate(sequences=len(events)),
        ),
        question("Explain all events", lambda w: [w.csv, *out(w)], lambda model, events: model.explain(events)),
        question(
            "Explain one event",
            lambda w: [w.csv, "--row", w.events.num_events // 2],
            lambda model, events: model.explain(events, events.num_events // 2),
        ),
    ]


def model_of(world: World) -> Any:
    return tppnri.load(world.result("default"))


def draw_plots(model: Any, world: World) -> None:
    for plot in (plots.graph, plots.matrix, plots.responses, plots.goodness_of_fit):
        plot(model).savefig(world.place("plot.png"))


def tick_fit(world: World) -> Callable[[], object]:
    realisations = [
        [times[kinds == kind] for kind in range(world.types)]
        for times, kinds in ((sequence.times, sequence.types) for sequence in world.events)
    ]
    return partial(HawkesTPPNRI().fit, realisations, world.drawn.end)


def easytpp_epoch(world: World) -> Callable[[], object]:
    from easy_tpp.config_factory import RunnerConfig  # slow, and its logger keeps the standard output that it finds
    from easy_tpp.runner import Runner

    import tppnri.adapters.easytpp  # noqa: F401

    table = world.drawn.events.rename(columns={"time": "time_since_start", "type": "type_event"})
    table["time_since_last_event"] = table.groupby("sequence")["time_since_start"].diff().fillna(0)
    sequences, file = [rows.to_dict("records") for _, rows in table.groupby("sequence")], world.place("events.pkl")
    file.write_bytes(pickle.dumps({"dim_process": world.types, "train": sequences, "dev": sequences[::10]}))
    specs = {"num_event_types": world.types, "pad_token_id": world.types, "padding_side": "right"}
    config = {
        "base_config": {"stage": "train", "backend": "torch", "runner_id": "std_tpp", "model_id": "TPPNRI"},
        "data_config": {"train_dir": str(file), "valid_dir": str(file), "data_specs": specs},
        "trainer_config": {"batch_size": 64, "max_epoch": 1},
        "model_config": {"hidden_size": 32, "thinning": {"num_sample": 10, "dtime_max": world.drawn.end}},
    }
    config["base_config"]["base_dir"] = str(world.place("easytpp"))
    return Runner.build_from_config(RunnerConfig.parse_from_yaml_config(config, direct_parse=True)).run


def lens_features(model: str, title: str) -> list[Feature]:
    def explain(network: Network) -> Callable[[], object]:
        return partial(lens.load(network.result(model, EPOCHS)).explain, 1, 2)

    return [
        Feature(
            f"Lens: fit {title}, {EPOCHS} epochs",
            "links",
            lambda n: ["lens", "fit", n.csv, "--model", model, "--epochs", EPOCHS, "--out", n.place(model)],
            lambda n: partial(lens.fit, lens.read_links(n.csv), model, epochs=EPOCHS),
        ),
        Feature(
            f"Lens: explain a link, {title}",
            "links",
            lambda n: ["lens", "explain", n.result(model, EPOCHS), "--source", 1, "--target", 2],
            explain,
        ),
    ]


FEATURES = [
    Feature("`--help`", None, lambda _: ["--help"]),
    *(reader(title, name) for title, name in FORMATS.items()),
    Feature("Read a DataFrame", "main", None, lambda w: partial(tppnri.read_events, w.frame)),
    *variant("default", "main"),
    Feature("Load a model", "main", None, lambda w: partial(tppnri.load, w.result("default"))),
    Feature("Save a model, with its report", "main", None, lambda w: partial(model_of(w).save, w.place("copy"))),
    Feature("Draw four plots", "main", None, lambda w: partial(draw_plots, model_of(w), w)),
    Feature(
        "Evaluate",
        "main",
        lambda w: ["evaluate", w.result("default"), "--truth", w.written(w.truth, "truth.csv")],
        lambda w: partial(metrics.evaluate, model_of(w).edges(), w.truth),
    ),
    Feature(
        "Export all pairs",
        "main",
        lambda w: ["export", w.result("default"), "--all-pairs", "--out", w.place("graph.graphml")],
        lambda w: partial(model_of(w).to_graphml, w.place("graph.graphml"), all_pairs=True),
    ),
    *variant("paper", "modest", variant="paper", epochs=EPOCHS),
    *(fit(f"`{method}`", "modest", method, method=method) for method in ("timewindow", "hawkes", "adm4")),
    fit(f"`attention`, {EPOCHS} epochs", "modest", "attention", method="attention", epochs=EPOCHS),
    Feature(
        "Simulate the paper's benchmark",
        None,
        lambda _: ["simulate", "--benchmark", "exp"],
        lambda _: hawkes.paper_benchmark,
    ),
    Feature("Adapter for tick: fit", "modest", None, tick_fit),
    Feature("Adapter for EasyTPP: one epoch", "modest", None, easytpp_epoch),
    *lens_features("dysat", "DySAT"),
    *lens_features("tgn", "TGN"),
]
