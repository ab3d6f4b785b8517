"""tppnri as a model under EasyTPP's runner. Needs `pip install ".[easytpp]"`. Writes easytpp-run/ here."""

import pickle
from pathlib import Path

from easy_tpp.config_factory import Config
from easy_tpp.runner import Runner

import tppnri
import tppnri.adapters.easytpp  # makes `model_id: TPPNRI` known

# A stand-in for your own data set, in EasyTPP's layout.
folder = Path("easytpp-run")
folder.mkdir(exist_ok=True)
for seed, split in enumerate(["train", "dev"]):
    drawn = tppnri.hawkes.simulate([[0, 0.8], [0, 0.2]], [0.5, 0.1], 20, sequences=300, seed=seed).events
    drawn["time_since_last_event"] = drawn.groupby("sequence")["time"].diff().fillna(0)
    drawn = drawn.rename(columns={"time": "time_since_start", "type": "type_event"})
    sequences = [rows.to_dict("records") for _, rows in drawn.groupby("sequence")]
    (folder / f"{split}.pkl").write_bytes(pickle.dumps({"dim_process": 2, split: sequences}))

config = Config.build_from_yaml_file(Path(__file__).with_suffix(".yaml"), experiment_id="TPPNRI_train")
runner = Runner.build_from_config(config)
runner.run()
print(f"best log-likelihood per event on dev: {runner.metrics_tracker.current_best['loglike']:.3f}")
