"""The estimator that users fit, question and save."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, fields, replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias, overload

import numpy as np
import pandas as pd

from tppnri import export, memory, results, storage
from tppnri.baselines import Ranking, attention
from tppnri.causes import EventExplanation, explain_all, explain_event
from tppnri.errors import InputError
from tppnri.events import Events
from tppnri.events.clock import finer_than
from tppnri.forecasting.intensity import intensity
from tppnri.forecasting.prediction import Prediction, predict
from tppnri.forecasting.process import FittedProcess, following
from tppnri.forecasting.scoring import GoodnessOfFit, goodness_of_fit, log_likelihood
from tppnri.forecasting.simulation import simulate
from tppnri.inference.options import forward_backend
from tppnri.readers import parse_time, read_events
from tppnri.report.document import write_report
from tppnri.report.findings import Findings
from tppnri.settings import DEFAULT_METHOD, DEFAULT_VARIANT, find_types, require_positive, require_whole

if TYPE_CHECKING:
    import networkx as nx

Location = str | PathLike[str]
EventSource: TypeAlias = Events | pd.DataFrame | Location


class NotFittedError(InputError, AttributeError):
    """Like scikit-learn's, it makes `hasattr` false for what only a fitted model has."""


@dataclass(eq=False, repr=False)
class TPPNRI:
    """Infers which types of events drive which. Matrices are [source, target]; times are in the events' unit.

    Wherever events are asked for, a DataFrame or a path also does, and is read as the training events were.

    Args:
        variant: "default", or "paper" for the model and the training of the paper.
        method: "tppnri", or one of the baselines "timewindow", "hawkes", "adm4" and "attention".
        prior: The probability of an edge: one number, a matrix, or a table or file of source, target, probability.
        known: Pairs to pin: `{(source, target): bool}`, or a table or file of source, target, known.
        graph: Fixes the whole graph: "full", or its edges as a list of pairs, a table or a file.
        inputs: Types that only drive others, such as a stimulus.
        max_lag: The longest timescale, and the lag up to which strengths are counted.
        epochs: The most passes over the training events.
        hidden_size, batch_size, samples: For the paper variant; 20, 32 and 1 (its L) if not given.
        backend: "auto", "reference", "cpu", "cuda" or "triton".
        verbose: Shows a progress bar on standard error.
    """

    _: KW_ONLY
    variant: str = DEFAULT_VARIANT
    method: str = DEFAULT_METHOD
    prior: Any = None
    known: Any = None
    graph: Any = None
    inputs: Any = None
    max_lag: float | None = None
    epochs: int | None = None
    hidden_size: int | None = None
    batch_size: int | None = None
    samples: int | None = None
    backend: str = "auto"
    seed: int = 0
    verbose: bool = False

    def fit(
        self,
        events: EventSource,
        y: None = None,
        *,
        validation: float | EventSource = 0.2,
        checkpoint: Location | None = None,
        resume: bool = False,
    ) -> Self:
        """`validation` is the share to hold out, or further events. The final graph uses both parts.

        With a `checkpoint` file, a fit that was interrupted can `resume`. `y` is there for scikit-learn.
        """
        from tppnri.training import train  # with much of SciPy, which a loaded model does without

        if y is not None or (resume and checkpoint is None):
            raise InputError("Name the validation events as validation=, and give a checkpoint= to resume from.")
        events = _read(events)
        held_out = float(validation) if isinstance(validation, Real) else _read(validation, events.reading, events.tick)
        path = None if checkpoint is None else Path(checkpoint)
        self._record = train(events, held_out, self.get_params(), path, resume)
        return self

    @property
    def record_(self) -> storage.Record:
        """Everything that fitting produced."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This model is not fitted yet. Call fit, or load one with tppnri.load.")
        return self._record

    @property
    def labels_(self) -> tuple[str, ...]:
        return self.record_.labels

    @property
    def summary_(self) -> dict[str, Any]:
        """The content of summary.json."""
        return self.record_.summary

    @property
    def findings_(self) -> Findings:
        """What the report and `tppnri.plots` show."""
        return Findings(self.edges(), self.types(), self.summary_, self.record_.evidence)

    def edges(self) -> pd.DataFrame:
        """As edges.csv, the most credible edge first: all pairs of different types or, of many, the fitted ones."""
        pairs, labels = self.record_.fit.pairs, pd.Index(self.labels_)
        return pairs.assign(source=labels[pairs["source"]], target=labels[pairs["target"]]).astype({"status": str})

    def types(self) -> pd.DataFrame:
        """Each type's count, base rate and effect on itself, as in types.csv."""
        fit = self.record_.fit
        table = pd.DataFrame({"type": self.labels_, "count": self.record_.counts})
        if isinstance(fit, Ranking):
            return table.assign(base_rate=np.nan, self_strength=np.nan, input=False)
        return table.assign(base_rate=fit.base_rate, self_strength=fit.self_strength, input=fit.inputs)

    def matrix(self, column: str = "probability") -> pd.DataFrame:
        """A column of `edges()` with sources as rows and targets as columns. Pairs that it lacks are NaN."""
        if column not in (edges := self.edges()):
            raise InputError(f"The edges have no column {column!r}. Choose from {', '.join(edges.columns[2:])}.")
        size = len(self.labels_)
        memory.require(24 * size**2, f"A matrix of {size:,} types", "Use edges(), which lists the fitted pairs.")
        table = edges.pivot(index="source", columns="target", values=column)
        return table.reindex(index=list(self.labels_), columns=list(self.labels_))

    def to_networkx(self, all_pairs: bool = False) -> "nx.DiGraph":
        """Every type and the selected edges, with the columns of `types()` and `edges()` as attributes."""
        return export.to_networkx(self.edges(), self.types(), all_pairs)

    def to_graphml(self, path: Location, all_pairs: bool = False) -> None:
        """Writes the graph of `to_networkx`."""
        export.write_graphml(self.edges(), self.types(), path, all_pairs)

    def score(self, events: EventSource, history: EventSource | None = None) -> float:
        """The log-likelihood per scored event, in nats. `history` holds earlier events of the same sequences."""
        if isinstance(fit := self.record_.fit, Ranking):
            return attention.log_likelihood(fit, self._conform(events, history), self.summary_["seed"])
        return log_likelihood(*self._meet(events, history))

    def goodness_of_fit(self, events: EventSource, history: EventSource | None = None) -> GoodnessOfFit:
        """`score`, its gain over a model without edges, and a time-rescaling test for each type."""
        if isinstance(fit := self.record_.fit, Ranking):
            return attention.goodness_of_fit(fit, self._conform(events, history), self.summary_["seed"])
        return goodness_of_fit(*self._meet(events, history))

    def intensity(self, events: EventSource, times: Any) -> pd.DataFrame:
        """Each type's events per unit of time at `times` (numbers or dates), given the events before each."""
        times = np.atleast_1d(times)
        if times.dtype.kind not in "iuf":
            times = np.array([parse_time(str(time), self.record_.reading) for time in times])
        return intensity(*self._meet(events), times.astype(float))

    def predict(
        self, history: EventSource, horizon: float | None = None, *, draws: int = 400, seed: int = 0
    ) -> Prediction:
        """The next event after the end of each sequence and, from `draws` simulations, the counts within `horizon`."""
        if horizon is not None:
            require_positive("horizon", horizon)
        require_whole("draws", draws)
        return predict(*self._meet(history), horizon, draws, _generator(seed))

    @overload
    def explain(self, events: EventSource) -> pd.DataFrame: ...

    @overload
    def explain(self, events: EventSource, row: int) -> EventExplanation: ...

    def explain(self, events: EventSource, row: int | None = None) -> pd.DataFrame | EventExplanation:
        """Every event's likeliest parent, root cause and background share, or all causes of the event in `row`."""
        if row is None:
            return explain_all(*self._meet(events))
        require_whole("row", row, least=0)
        return explain_event(*self._meet(events), row)

    def simulate(
        self,
        duration: float | None = None,
        sequences: int | None = None,
        *,
        history: EventSource | None = None,
        without_edges: Iterable[tuple[Any, Any]] = (),
        without_sources: Any = (),
        seed: int = 0,
    ) -> Events:
        """New sequences from time 0, or a continuation of each sequence of `history`.

        `duration` is by default that of an average training sequence. From the start of the simulated time, the
        (source, target) pairs in `without_edges` pass nothing on, and the types in `without_sources` never occur.
        """
        if duration is None:
            duration = self.summary_["observed_time"] / self.summary_["sequences"]
        require_positive("duration", duration)
        if sequences is not None and history is not None:
            raise InputError("A history has one continuation per sequence. Leave out the number of sequences.")
        require_whole("sequences", 1 if sequences is None else sequences)
        process, past = (self._process, None) if history is None else self._meet(history)
        removed = []
        for pair in without_edges:
            ends = find_types(pair, self.labels_, "switch off")
            if len(ends) != 2 or ends[0] == ends[1]:
                raise InputError(f"An edge to switch off is a pair of two different types, not {pair!r}.")
            removed.append(ends)
        silenced = np.isin(np.arange(len(self.labels_)), find_types(without_sources, self.labels_, "switch off"))
        changed = process.without_edges(np.array(removed, np.int64).reshape(-1, 2)).without_types(silenced)
        drawn = simulate(process, changed, past, self.record_.openings, sequences or 1, duration, _generator(seed))
        return replace(drawn, reading=self.record_.reading)

    def save(self, folder: Location) -> None:
        """Writes the model, its tables, summary.json and report.html, which replace an earlier result all together."""
        findings = self.findings_
        with results.writing(Path(folder), findings.edges, findings.types, findings.summary) as draft:
            storage.save(self.record_, draft / results.MODEL)
            write_report(findings, draft / results.REPORT)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        if unknown := parameters.keys() - self.get_params().keys():
            raise InputError(f"TPPNRI has no parameter {min(unknown)!r}. It has {', '.join(self.get_params())}.")
        vars(self).update(parameters)
        return self

    def __repr__(self) -> str:
        values = ((field.name, repr(getattr(self, field.name)), repr(field.default)) for field in fields(self))
        return f"TPPNRI({', '.join(f'{name}={value}' for name, value, default in values if value != default)})"

    def __sklearn_is_fitted__(self) -> bool:
        return "_record" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags  # only scikit-learn calls this; importing it takes a second

        return Tags(estimator_type="density_estimator", target_tags=TargetTags(required=False))

    @property
    def _process(self) -> FittedProcess:
        record, backend = self.record_, forward_backend(self.backend)
        if isinstance(record.fit, Ranking):
            raise InputError(f"The {record.summary['method']} method cannot do this. Fit tppnri, hawkes or adm4.")
        event_rate = record.summary["scored_events"] / record.summary["observed_time"]
        return FittedProcess(record.fit, record.labels, record.tick, event_rate, record.summary["seed"], backend)

    def _meet(self, source: EventSource, history: EventSource | None = None) -> tuple[FittedProcess, Events]:
        process, events = self._process, self._conform(source, history)
        return replace(process, fit=process.fit.for_sequences(events)), events

    def _conform(self, source: EventSource, history: EventSource | None = None) -> Events:
        record = self.record_
        events = _read(source, record.reading, record.tick)
        if history is not None:
            events = following(_read(history, record.reading, record.tick), events)
        if not len(events):
            raise InputError("These events have no sequences.")
        return events.relabel(record.labels).to("cpu")


def load(location: Location) -> TPPNRI:
    """The model in a folder that `save` or `tppnri fit` wrote, or in a model file. Loading runs no code."""
    path = Path(location)
    if path.is_file() and path.suffix != ".safetensors":
        raise InputError(f"{path} is not a model. Give the folder that `tppnri fit --out` wrote.")
    record = storage.load(path if path.is_file() else results.locate(path, results.MODEL))
    model = TPPNRI().set_params(**{**record.settings, "backend": "auto", "verbose": False})
    model._record = record
    return model


def _read(source: Any, reading: dict[str, Any] | None = None, tick: float = 0.0) -> Events:
    """Events as a model's were read. A few events that were read on their own may have shown no tick."""
    if isinstance(source, list) and all(isinstance(part, Events) for part in source):
        source = Events.collate(source)  # scikit-learn's splitters pass the sequences one by one
    if not isinstance(source, Events):
        return read_events(source, like=reading)
    if source.tick or not tick or finer_than(tick, source.times, source.offsets):
        return source
    return replace(source, tick=tick, windows=source.windows.cover_ticks(source.times, source.offsets, tick))


def _generator(seed: int) -> np.random.Generator:
    require_whole("seed", seed, least=0)
    return np.random.default_rng(seed)
