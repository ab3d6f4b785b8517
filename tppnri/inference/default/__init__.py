"""The default variant's inference: a posterior over edges, sizes and response shapes by damped Newton steps."""

from tppnri.inference.default.fit import fit_default

__all__ = ["fit_default"]
