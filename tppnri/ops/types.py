"""What goes into the op and what comes out. D is the number of types and H the hidden size."""

from typing import NamedTuple

from torch import Tensor

MAX_FUSED_HIDDEN_SIZE = 64
MAX_DURATION = 1e30  # float32 must hold a gap
NOT_FINITE = "The intensity is infinite or not a number, so no events can be drawn."


class PaperWeights(NamedTuple):
    """Equations 8 to 12. Both cells are laid out as `torch.nn.GRUCell`: reset, update, candidate."""

    rate: Tensor  # [H] at least 0: the decay of each channel
    self_input: Tensor  # [3H, 1]; the input is the clock
    self_hidden: Tensor  # [3H, H]
    self_input_bias: Tensor  # [3H]
    self_hidden_bias: Tensor  # [3H]
    message_source: Tensor  # [H, H]
    message_target: Tensor  # [H, H]
    message_bias: Tensor  # [H]
    affect_input: Tensor  # [3H, H]
    affect_hidden: Tensor  # [3H, H]
    affect_input_bias: Tensor  # [3H]
    affect_hidden_bias: Tensor  # [3H]
    readout: Tensor  # [H]: v
    slope: Tensor  # [D]: w


class DefaultWeights(NamedTuple):
    """The first H/2 channels add to the intensity; the last H/2 add to the log of its base rate."""

    rate: Tensor  # [H] above 0
    response: Tensor  # [D, D, H]: source, target, channel
    common: Tensor  # [D, H]: what every event adds to a target, whatever its type


Weights = PaperWeights | DefaultWeights


class State(NamedTuple):
    """All that the future of each sequence depends on."""

    hidden: Tensor  # [sequences, D, H], as the last applied event left it
    elapsed: Tensor  # [sequences] float64: the time since that event
    clock: Tensor  # [sequences] float64: the time since the sequence's first step began


class Process(NamedTuple):
    """Checked parameters, as backends receive them. A leading size of 1 is shared by all sequences."""

    weights: Weights
    message_weight: Tensor  # [1 or sequences, D, D]: source, target
    update_gate: Tensor  # [1 or sequences, D, D]
    log_base: Tensor  # [1 or sequences, D]
    mask: Tensor  # [D] bool: true for input types, which are applied but never scored, integrated or drawn


class Terms(NamedTuple):
    """The log-likelihood is `log_intensity.sum() - integral.sum()`."""

    log_intensity: Tensor  # [steps]: of the scored type; 0 where none is scored
    integral: Tensor  # [steps]: of all intensities over dt; 0 where not observed
    state: State


class Trace(NamedTuple):
    """Every type at every step. Input types have a log-intensity of minus infinity and an integral of 0."""

    log_intensity: Tensor  # [steps, D]: at the end of dt, before the step applies its type
    integral: Tensor  # [steps, D]: over dt; 0 where not observed
    hidden: Tensor | None  # [steps, D, H]: after the step, as the last applied event left it
    state: State


class Compensators(NamedTuple):
    """Integrals of single types over the observed time since the start of their sequence."""

    at_events: Tensor  # [steps] float64: of the scored type, up to the end of this step; 0 where none is scored
    totals: Tensor  # [sequences, D] float64


class LeftOut(NamedTuple):
    """What one event changes in the steps after it: with the event minus without, other events held fixed."""

    log_intensity: Tensor  # [events, horizon]: of the type that each following step scores; 0 where none
    integral: Tensor  # [events, D]: of each type's intensity, over observed time
    size: Tensor  # [events, D]: the same, with each step's change taken as an absolute value
    lag: Tensor  # [events, D]: the same, times the lag of the step's middle; `lag / size` is a mean delay


class Sample(NamedTuple):
    """Drawn events, sequence after sequence."""

    times: Tensor  # [events] float64, counted from where the initial state stands
    types: Tensor  # [events] int32
    offsets: Tensor  # [sequences + 1] int64
    capped: Tensor  # [sequences] bool: stopped at its last event by `max_events`, not by its duration
    state: State
