"""The clearance response, dC/dt = G − k(t)·C, in closed form while k is piecewise constant."""

import math
from typing import NamedTuple

import numpy as np

from renalcast.cgp.compiled import compiled
from renalcast.cgp.layout import Floats, Layout, Places
from renalcast.cgp.prior import FIRST_KIND, GENERATION, MAX_NATIVE_RATE, NATIVE, START, Prior
from renalcast.cgp.traces import Rows, Trace

# The level at the first result is that reached from zero over this long, times the `start` rate.
LEAD_IN_HOURS = 168.0
# Keeps 0/0 out of a segment in which nothing is cleared.
TINY = 1e-9


class Past(NamedTuple):
    """One patient's past, cut into m segments wherever a rate changes or a result was taken."""

    ends_h: Floats
    lengths_h: Floats
    cells: Places
    doses: Floats  # (m, K)
    # The segment that ends on the first result.
    lead_in: int
    # For each row: the segment that ends on it, its solute or -1, and its link's shift.
    segments: Places
    solutes: Places
    shifts: Floats


def cut_past(trace: Trace, rows: Rows, layout: Layout) -> Past:
    hours: Floats = rows.hours
    solutes = layout.solute_of[rows.signals]
    cuts_h = hours[solutes >= 0].tolist()
    first_h = min(cuts_h)
    begins_h = first_h - LEAD_IN_HOURS
    cuts_h += [hour for hour in layout.past_edges_h.tolist() if hour > first_h]
    cuts_h += [hour for hour in trace.dosing.edges_h.tolist() if begins_h < hour < 0]
    nodes_h = np.array([begins_h, *sorted(set(cuts_h))])
    starts_h, ends_h = nodes_h[:-1], nodes_h[1:]
    return Past(
        ends_h=ends_h,
        lengths_h=ends_h - starts_h,
        cells=layout.past_cell(np.maximum(ends_h, first_h)),
        doses=trace.dosing.after(starts_h).reshape(len(ends_h), -1),
        lead_in=int(ends_h.searchsorted(first_h)),
        segments=ends_h.searchsorted(hours),
        solutes=solutes,
        shifts=layout.shifts[rows.signals] * rows.is_result,
    )


@compiled
def linearise(
    past: Past, log_scales: Floats, loadings: Floats, latent: Floats
) -> tuple[Floats, Floats]:
    """log(C + shift) at each row of a cleared signal (C, n), and its slopes on the latent.

    latent: (C, T + F). The rates' `log_scales` and `loadings` are the prior's.
    """
    n_solutes, n_rates, n_traits = loadings.shape
    response = np.zeros((len(latent), len(past.solutes)))
    jacobian = np.zeros((len(latent), len(past.solutes), latent.shape[1]))
    rates = np.empty(n_rates)
    for c in range(len(latent)):
        function = np.exp(latent[c, n_traits:])
        for solute in range(n_solutes):
            for rate in range(n_rates):
                log_rate = log_scales[solute, rate]
                for trait in range(n_traits):
                    log_rate += loadings[solute, rate, trait] * latent[c, trait]
                rates[rate] = math.exp(log_rate)
            _solve(past, solute, rates, loadings[solute], function, response[c], jacobian[c])
    return response, jacobian


@compiled
def _solve(
    past: Past,
    solute: int,
    rates: Floats,
    loadings: Floats,
    function: Floats,
    response: Floats,
    jacobian: Floats,
) -> None:
    """Write one solute's rows, for one class. Those rows must be in the order of their hours.

    With growth = exp(∫k), the stock C · growth only ever gains what is generated. Each segment's
    share of C's slopes is scaled by growth likewise, so that it is added once and left alone.
    """
    n_rates, n_traits = loadings.shape
    on_rates, on_function = np.zeros(n_rates), np.zeros(len(function))
    stock, growth, m = 0.0, 1.0, 0
    for row in range(len(past.solutes)):
        if past.solutes[row] != solute:
            continue
        while m <= past.segments[row]:
            hours, cell = past.lengths_h[m], past.cells[m]
            native = min(rates[NATIVE] * function[cell], MAX_NATIVE_RATE) * hours
            cleared = native + TINY  # ∫k over the segment.
            for kind in range(FIRST_KIND, n_rates):
                cleared += rates[kind] * past.doses[m, kind - FIRST_KIND] * hours
            generated, grown = rates[GENERATION] * hours * growth, math.expm1(cleared)
            added = generated * grown / cleared
            on_cleared = (generated - added) / cleared - stock

            on_rates[NATIVE] += on_cleared * native
            on_function[cell] += on_cleared * native
            for kind in range(FIRST_KIND, n_rates):
                on_rates[kind] += (
                    on_cleared * rates[kind] * past.doses[m, kind - FIRST_KIND] * hours
                )
            stock, growth = stock + added, growth + growth * grown
            if m == past.lead_in:
                on_rates[START], growth = stock, growth / rates[START]
            m += 1

        on_rates[GENERATION] = stock
        shifted = stock + past.shifts[row] * growth
        response[row] = math.log(shifted / growth)
        for trait in range(n_traits):
            for rate in range(n_rates):
                jacobian[row, trait] += on_rates[rate] * loadings[rate, trait] / shifted
        for cell in range(len(function)):
            jacobian[row, n_traits + cell] = on_function[cell] / shifted


def first_guess(prior: Prior, past: Past, mean: Floats, hours: Floats, values: Floats) -> Floats:
    """The prior mean, with the function at which the first solute's books would balance.

    `hours` and `values` are that solute's results.
    """
    layout, guess = prior.layout, mean.copy()
    log_rates = prior.log_scales[0] + mean[:, : layout.n_traits] @ prior.rate_loadings[0].T
    function = guess[:, layout.n_traits :]
    function[:] = log_rates[:, GENERATION, None] - log_rates[:, NATIVE, None]
    if len(hours):
        rates = np.exp(log_rates.sum(0) / len(log_rates))
        during = slice(*past.ends_h.searchsorted((hours[0], hours[-1]), "right").tolist())
        treated = (past.doses[during] @ rates[FIRST_KIND:]) * past.lengths_h[during]
        gained = values[-1] - values[0] + treated @ np.interp(past.ends_h[during], hours, values)
        left = 1 - gained / (rates[GENERATION] * (hours[-1] - hours[0] + 24))
        levels = np.interp(layout.cell_centres_h[: layout.n_past_cells], hours, values)
        function += np.log(max(left, 0.15) / levels)
    return guess
