"""Questions to a fitted model: how well it fits, what its intensities are, and what comes next."""
