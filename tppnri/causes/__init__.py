"""Which earlier events brought an event about, according to a fitted model."""

from tppnri.causes.tables import EventExplanation, explain_all, explain_event

__all__ = ["EventExplanation", "explain_all", "explain_event"]
