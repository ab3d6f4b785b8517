"""The folder that holds a fitted lens."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from tppnri import archive, results
from tppnri.atomic import finish_replacing, replacing_files
from tppnri.errors import InputError, Notice
from tppnri.lens.attributes import Attributes
from tppnri.lens.calibration import Calibration, Odds
from tppnri.lens.core import Lens
from tppnri.lens.dictionary import Dictionary
from tppnri.lens.links import Links
from tppnri.lens.pages.overview import write_overview
from tppnri.lens.periods import Periods
from tppnri.lens.training import PREDICTORS, Predictor
from tppnri.model import Location

KIND, FORMAT_VERSION = "tppnri lens", 1
LENS, PREDICTIONS, EXPLANATION = "lens.safetensors", "predictions.csv", "explanation.html"
FILES = (LENS, PREDICTIONS, results.SUMMARY, results.REPORT, EXPLANATION)
PREDICTED_LINKS = 1000


def check_destination(folder: Path) -> None:
    results.check_destination(folder, FILES, "neighbourhoods")


@contextmanager
def writing(lens: Lens, folder: Path) -> Iterator[Path]:
    """Writes all but the pages, and yields the folder for those. All replace an earlier lens when the block ends."""
    if not isinstance(lens.model, Predictor):
        raise InputError("Only a lens on DySAT or TGN can be saved, since loading runs no code. Fit others anew.")
    check_destination(folder)
    content: dict[str, Any] = {
        "model": lens.model.name,
        "weights": lens.model.state_dict(),
        "links": asdict(lens.links),
    }
    content |= {"periods": lens.periods, "calibration": lens.calibration, "summary": lens.summary}
    summary = json.loads(json.dumps(lens.summary), parse_constant=lambda _: None)  # JSON has no NaN
    with replacing_files(folder, FILES) as draft:
        archive.write(draft / LENS, content, KIND, FORMAT_VERSION)
        results.write_table(lens.likely_links(PREDICTED_LINKS), draft / PREDICTIONS)
        (draft / results.SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
        yield draft


def save(lens: Lens, folder: Location) -> None:
    """Writes the model with its links, the likeliest next links, summary.json and report.html."""
    with writing(lens, Path(folder)) as draft:
        write_overview(lens, draft / results.REPORT)


def load(folder: Location) -> Lens:
    """The lens in a folder that `save` or `tppnri lens fit` wrote. Loading runs no code."""
    finish_replacing(Path(folder), FILES)
    if not (path := Path(folder) / LENS).is_file():
        raise InputError(f"There is no {LENS} in {folder}. Give the folder that `tppnri lens fit --out` wrote.")
    content = archive.read(path, KIND, FORMAT_VERSION)
    try:
        fields, periods = content["links"], Periods(*content["periods"])
        notices = [Notice(*notice) for notice in fields["notices"]]
        links = Links(**{**fields, "attributes": Attributes(**fields["attributes"]), "notices": notices})
        with torch.random.fork_rng(devices=[]):
            model = PREDICTORS[content["model"]](links, periods)
        model.load_state_dict(content["weights"])
        dictionary, features, odds, tau, delta = content["calibration"]
        calibration = Calibration(Dictionary(*dictionary), features, Odds(*odds), tau, delta)
        return Lens(model.eval().requires_grad_(False), links, periods, calibration, content["summary"])
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} does not hold the parts of a lens ({error}). Fit again.") from error
