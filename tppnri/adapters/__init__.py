"""The model in the manner of other packages: `tppnri.adapters.tick` and `tppnri.adapters.easytpp`."""
