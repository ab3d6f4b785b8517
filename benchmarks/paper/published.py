"""The figures printed in the paper. None stands where it has none."""

# Per kernel (exp, power, mix): F1 and log-likelihood.
TABLE2 = {
    "timewindow": ((0.457, None), (0.448, None), (0.466, None)),
    "hawkes": ((0.842, -0.743), (0.805, -1.26), (0.910, -0.950)),
    "adm4": ((0.897, -0.715), (0.839, -1.24), (0.941, -0.958)),
    "attention": ((0.881, -0.767), (0.934, -1.27), (0.914, -0.966)),
    "uniform": ((0.941, -0.711), (0.898, -1.25), (0.959, -0.916)),
    "sparse": ((0.954, -0.699), (0.904, -1.25), (0.958, -0.918)),
    "full": ((None, -0.661), (None, -1.23), (None, -0.892)),
    "true": ((None, -0.654), (None, -1.22), (None, -0.886)),
}

# Log-likelihoods.
TABLE3 = {
    "stackoverflow": {
        "hawkes": 0.272,
        "adm4": 0.306,
        "attention": 0.367,
        "uniform": 0.370,
        "sparse": 0.378,
        "full": 0.480,
    },
    "email": {"hawkes": -0.834, "adm4": 0.107, "attention": 1.13, "uniform": 1.83, "sparse": 1.76, "full": 2.02},
    "stock": {"hawkes": -1.22, "adm4": -1.69, "attention": 1.16, "uniform": 1.30, "sparse": 1.33, "full": 1.32},
}

# Per number of types: F1 and seconds, for ADM4 on one core and for TPP-NRI on a GPU.
TABLE4 = {
    100: {"adm4": (0.957, 3799), "sparse": (0.960, 932)},
    200: {"adm4": (0.813, 10380), "sparse": (0.898, 2024)},
    300: {"adm4": (0.713, 16947), "sparse": (0.843, 2930)},
    400: {"adm4": (0.584, 26195), "sparse": (0.783, 4092)},
    500: {"adm4": (0.452, 34418), "sparse": (0.720, 3672)},
}
