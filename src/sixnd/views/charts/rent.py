"""The places that can run a job, by time and cost."""

from collections.abc import Sequence

from sixnd.planner.results.rent import RankedOffer, Rentals
from sixnd.units import DAYS, USD
from sixnd.views.charts.style import (
    ACCENT,
    TINT,
    Chart,
    Spec,
    axis,
    figure,
    hover,
    line,
    money_axis,
    time_unit,
    upright,
)

_DEAREST_DRAWN = 3  # times the invoice of the dearest offer that is worth having
_WIDE_SPAN = 8  # from here time is on a logarithmic axis
_MINUTE, _HOUR = 1 / 1440, 1 / 24
_ROUND_DAYS = (_MINUTE, 10 * _MINUTE, _HOUR, 6 * _HOUR, 1, 7, 30, 180)


def cost_against_time(rentals: Rentals) -> Chart:
    cheapest, deadline = rentals.offers[0], rentals.deadline_days
    best = sorted({cheapest, *rentals.faster}, key=lambda offer: offer.days)
    highest = _DEAREST_DRAWN * max(offer.invoice_usd for offer in best)
    rest = [offer for offer in rentals.offers if offer not in best]
    others = [offer for offer in rest if offer.invoice_usd <= highest]
    days = [offer.days for offer in (*best, *others)]
    unit, per_day = time_unit(cheapest.days)

    def dots(offers: Sequence[RankedOffer], colour: str, mode: str, size: int) -> Spec:
        x, y = [each.days * per_day for each in offers], [each.invoice_usd for each in offers]
        marker = {"color": colour, "size": size}
        return line(x, y, colour, mode=mode, marker=marker, **hover([*map(_about, offers)]))

    across, marks = axis(unit, rangemode="tozero"), []
    if max(days) > _WIDE_SPAN * min(days):
        ticks = [each * per_day for each in _ROUND_DAYS]
        across = axis(type="log", tickvals=ticks, ticktext=[*map(DAYS.show, _ROUND_DAYS)])
    elif deadline and deadline < 2 * max(days):
        marks.append(upright(deadline * per_day, "deadline"))
    caption = f"The cheapest is {_outcome(cheapest)}."
    caption += f" The fastest worth having is {_outcome(best[0])}." * (best[0] != cheapest)
    if left_out := len(rest) - len(others):
        caption += f" Not drawn: {left_out} above {USD.show(highest)}."
    return Chart(
        "offers",
        "Cost against time",
        caption,
        figure(
            [dots(others, TINT, "markers", 7), dots(best, ACCENT, "lines+markers", 9)],
            across,
            money_axis([offer.invoice_usd for offer in (*best, *others)]),
            *marks,
        ),
        [("The cheapest, and faster for more", ACCENT), ("Other machines", TINT)],
    )


def _outcome(offer: RankedOffer) -> str:
    return f"{USD.show(offer.invoice_usd)}, in {DAYS.show(offer.days)}"


def _about(offer: RankedOffer) -> str:
    return f"{offer.machine}, {offer.gpus:,} x {offer.gpu_name}: {_outcome(offer)}"
