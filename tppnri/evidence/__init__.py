"""The little that reports and plots need from the events. It is kept with the model, so they work without them."""

from tppnri.evidence.gathering import Evidence, Profile, gather

__all__ = ["Evidence", "Profile", "gather"]
