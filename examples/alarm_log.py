"""From an export of alarms to a graph, a report and a forecast. Writes alarms.csv and alarms-run/ here."""

import numpy as np
import pandas as pd

import tppnri

# A stand-in for your own export: 20 devices over two days, where a stopped fan causes overheating, and that a restart.
names = np.array(["fan stop", "overheat", "restart", "login"])
causes = np.zeros((4, 4))
causes[0, 1], causes[1, 2] = 0.7, 0.5
drawn = tppnri.hawkes.simulate(causes, [0.02, 0.005, 0.005, 0.03], end=48 * 60, sequences=20).events
when = pd.Timestamp("2025-03-01") + pd.to_timedelta(drawn["time"], unit="min").dt.floor("s")
pd.DataFrame({"Raised": when, "Alarm": names[drawn["type"]], "Device": drawn["sequence"]}).to_csv(
    "alarms.csv", index=False
)

columns = {"time": "Raised", "type": "Alarm", "sequence": "Device"}
events = tppnri.read_events("alarms.csv", **columns)
model = tppnri.TPPNRI(seed=0).fit(events)
print("What drives what? Delays are in seconds.")
print(model.edges().query("selected")[["source", "target", "probability", "strength", "delay"]].to_string(index=False))

print("\nDoes the model describe the data?")
print(model.goodness_of_fit(events).types.to_string(index=False))

print("\nWhat does the next hour bring on the first device?")
print(model.predict(events[0], horizon=3600).types.to_string(index=False))

model.save("alarms-run")
print("\nOpen alarms-run/report.html in a browser.")
