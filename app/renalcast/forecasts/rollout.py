"""G-computation's bookkeeping: which treatment each path is on, as decisions are made in turn."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from renalcast.cgp.dosing import Dosing, Run
from renalcast.cgp.paths import Paths
from renalcast.clinical.history import Flags, Floats, History, Treatment
from renalcast.clinical.vocabulary import Vocabulary
from renalcast.forecasts.encoding import dosing_of
from renalcast.policy.follower import Follower

# Hours are rounded, so that 0.1 + 0.2 and 0.3 are one moment.
DIGITS = 9


@dataclass(frozen=True, slots=True)
class Given:
    """What a plan that depends on results came to on each path."""

    dosing: Dosing
    moments_h: Floats
    # The hours of the plan's treatment up to each moment, as a mean over paths.
    hours_treated: Floats
    # When each path was first treated; infinite if it never was.
    first_start_h: Floats
    # Each order that some path received.
    orders: tuple[Treatment, ...]


def as_run(treatment: Treatment, vocabulary: Vocabulary) -> Run:
    """The span and dose that the engine gives a treatment."""
    kind = list(vocabulary.treatments).index(treatment.kind)
    dosing = dosing_of([treatment], vocabulary)
    if not len(dosing.edges_h):
        return Run(kind, treatment.start_h, treatment.start_h, 0.0)
    start_h, end_h = dosing.edges_h.tolist()
    return Run(kind, start_h, end_h, float(dosing.rates[1, kind, 0]))


def moments_of(hours: Iterable[float], last_h: float) -> Floats:
    moments_h = np.unique(np.fromiter(hours, float).round(DIGITS))
    return moments_h[(moments_h >= 0) & (moments_h <= round(last_h, DIGITS))]


class Rollout:
    """Iterate over it for each moment in turn, and call `start` and `stop` as they pass.

    As in a fixed plan, runs never add up: the one that started last holds.
    """

    def __init__(
        self,
        paths: Paths,
        history: History,
        vocabulary: Vocabulary,
        moments_h: Floats,
        checks_h: Mapping[str, Floats],
    ) -> None:
        """`moments_h` are the hours at which treatment may change, and the last to be followed."""
        layout, self._vocabulary = paths.prior.layout, vocabulary
        self._past = dosing_of(history.treatments, vocabulary)
        self._moments_h = moments_of(
            [*moments_h, *layout.knots_h, *self._past.edges_h], moments_h[-1]
        )
        self._signals = layout.signals
        checks = {layout.signals.index(name): own for name, own in checks_h.items() if len(own)}
        self._follower = Follower(paths, self._past, self._moments_h, checks)

        self._kinds = np.arange(len(layout.kinds))
        self._lanes = self._kinds * (not vocabulary.one_treatment_at_a_time)
        # The order that holds in each lane from each moment: (moments, lanes, N). 0 is none.
        self._held = np.zeros((len(self._moments_h), self._lanes[-1] + 1, paths.count), np.int16)
        self._orders: dict[Treatment, tuple[int, Run]] = {}
        self._doses = np.zeros((1, len(self._kinds)))
        self._stoppable = np.zeros(1, bool)
        self._moment = 0
        self._first_start_h = np.full(paths.count, np.inf)
        self._edges_h = list(self._past.edges_h[self._past.edges_h < 0])
        self._rates = list(self._past.rates[: len(self._edges_h) + 1])

    def __iter__(self) -> Iterator[float]:
        past_rates = self._past.after(self._moments_h)
        for moment, hour in enumerate(self._moments_h.tolist()):
            self._moment = moment
            yield hour
            # With no order, a dose from before `as_of` may still be acting.
            self._doses[0] = past_rates[moment, :, 0]
            rates = self._doses[self._held[moment, self._lanes], self._kinds[:, None]]
            if (rates != self._rates[-1]).any():
                self._edges_h.append(hour)
                self._rates.append(rates)
            if moment + 1 < len(self._moments_h):
                self._follower.advance(moment, rates)

    def result(self, signal: str) -> Floats:
        """A noisy result on each path, now."""
        values = self._follower.result(self._signals.index(signal), self._moments_h[self._moment])
        return values.clip(*self._vocabulary.signals[signal].plausible)

    def start(self, order: Treatment, chosen: Flags) -> None:
        """Begin `order`, which is timed from hour 0, on the chosen paths."""
        if not chosen.any():
            return
        number, run = self._orders.get(order) or self._register(order)
        hour = self._moments_h[self._moment]
        until = self._moments_h.searchsorted(hour + run.end_h - 10.0 ** (1 - DIGITS))
        lane = self._held[self._moment : until, self._lanes[run.kind]]
        lane += (number - lane) * chosen
        np.minimum(self._first_start_h, hour, out=self._first_start_h, where=chosen)

    def stop(self, chosen: Flags, kind: int | None = None) -> None:
        """End what is running on the chosen paths. A dose cannot be taken back."""
        if not chosen.any():
            return
        ahead = self._held[self._moment :]
        stoppable = self._stoppable.copy()
        if kind is not None:
            stoppable &= self._doses[:, kind] > 0
        ahead *= ~chosen if stoppable[1:].all() else ~(stoppable[ahead] & chosen)

    def given(self) -> Given:
        treated = self._held[:-1].any(1).mean(1) * np.diff(self._moments_h)
        return Given(
            Dosing(np.array(self._edges_h), np.stack(np.broadcast_arrays(*self._rates))),
            self._moments_h,
            np.concatenate([[0.0], treated.cumsum()]),
            self._first_start_h,
            tuple(self._orders),
        )

    def _register(self, order: Treatment) -> tuple[int, Run]:
        run = as_run(order, self._vocabulary)
        self._orders[order] = len(self._doses), run
        self._doses = np.vstack([self._doses, (self._kinds == run.kind) * run.dose])
        is_dose = self._vocabulary.treatments[order.kind].acts_for_hours is not None
        self._stoppable = np.append(self._stoppable, not is_dose)
        return self._orders[order]
