"""The best size for a budget, and a fitted law."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sixnd.units import COUNT, DAYS, FLOPS, SHARE, USD, three_digits
from sixnd.views.render.document import (
    Document,
    Fact,
    Facts,
    Headline,
    Paragraph,
    Section,
    Table,
    notes_section,
)
from sixnd.views.render.wording import Show, between, if_known

if TYPE_CHECKING:  # fitting imports SciPy, and each command needs only one of the two
    from sixnd.planner.results.sizing import Comparison, Sizing
    from sixnd.scaling.assessment import Scaling
    from sixnd.scaling.fitting import LawFit


def describe(sizing: Sizing) -> Document:
    answers = map(_verdict, sizing.comparisons) if sizing.is_comparing else ()
    return [
        Section("", [Headline(_headline(sizing)), *map(Headline, answers)]),
        Section("", [Facts(list(_facts(sizing)))]),
        *_sizes(sizing),
        *_lengths(sizing),
        _laws(sizing),
        *notes_section(sizing.notes),
    ]


def scaling_facts(scaling: Scaling) -> Facts:
    """A plan's scaling section."""
    best = _model(scaling.optimal_params, scaling.optimal_tokens)
    rows = [
        *_loss_facts(scaling),
        Fact("Tokens per parameter", three_digits(scaling.tokens_per_param)),
        Fact("Optimum", best, "for the same compute"),
        *_data_facts(scaling),
        Fact("Critical batch", f"{COUNT.show(scaling.critical_batch_tokens)} tokens"),
        *_law_facts(scaling),
    ]
    return Facts(rows)


def describe_fit(fit: LawFit) -> Document:
    law = fit.constants
    headline = (
        f"loss = {law.E:.4g} + {law.A:.4g} / params^{law.alpha:.3f} + "
        f"{law.B:.4g} / tokens^{law.beta:.3f}"
    )
    facts = [
        Fact("Runs", f"{fit.runs:,}", _fitted_sizes(fit)),
        Fact("Mean error", SHARE.show(fit.mean_error), "of the loss, on these runs"),
        Fact("Best size grows as", f"compute^{fit.params_exponent:.2f}"),
    ]
    if held := fit.holdout:
        how = f"on the {held.runs} largest, up to {three_digits(held.reach)}x the others' compute"
        facts.insert(2, Fact("Held-out error", SHARE.show(held.mean_error), how))
    constants = [
        [name, three_digits(value), between(low, high, three_digits)]
        for (name, value), low, high in zip(
            vars(law).items(),
            vars(fit.constants_p10).values(),
            vars(fit.constants_p90).values(),
            strict=True,
        )
    ]
    optima = [
        [
            FLOPS.show(best.flops),
            f"{three_digits(best.reach.flops or 1)}x",
            COUNT.show(best.params),
            between(best.params_p10, best.params_p90, COUNT.show),
            COUNT.show(best.tokens),
            if_known(best.loss, _loss),
            between(best.loss_p10, best.loss_p90, _loss),
        ]
        for best in fit.optima
    ]
    columns = ["FLOPs", "Reach", "Parameters", "P10-P90", "Tokens", "Loss", "P10-P90"]
    return [
        Section("", [Headline(headline)]),
        Section("", [Facts(facts)]),
        Section("Constants", [Table(["", "Value", "P10-P90"], constants)]),
        Section("Best model by this law", [Table(columns, optima)]),
        *notes_section(fit.notes),
    ]


def _fitted_sizes(fit: LawFit) -> str:
    params, flops = fit.law.fitted["params"], fit.law.fitted["flops"]
    return f"{between(*params, COUNT.show)} parameters, {between(*flops, FLOPS.show)} FLOPs"


def _headline(sizing: Sizing) -> str:
    best, run = sizing.optimum, sizing.run
    optimum = _model(best.params, best.tokens)
    if spread := between(best.params_p10, best.params_p90, COUNT.show):
        optimum = optimum.replace("parameters", f"parameters (P10-P90 {spread})")
    reaching = "" if best.loss is None else f", for a loss of {_loss(best.loss)}"
    if sizing.run_is_optimal:
        return f"With {FLOPS.show(best.flops)} FLOPs, train {optimum}{reaching}."
    own = "" if run.loss is None else f" and reach a loss of {_loss(run.loss)}"
    return (
        f"{_model(run.params, run.tokens)} take {FLOPS.show(best.flops)} FLOPs{own}. "
        f"The optimum for that compute is {optimum}{reaching}."
    )


def _verdict(other: Comparison) -> str:
    changes = [
        if_known(other.loss_change, lambda nats: f"{_signed(_loss)(nats)} in loss"),
        if_known(other.days_change, _signed(DAYS.show)),
        if_known(other.rental_usd_change, lambda usd: f"{_signed(USD.show)(usd)} in rent"),
    ]
    return f"On {COUNT.show(other.tokens)} tokens instead: {', '.join(filter(None, changes))}."


def _facts(sizing: Sizing) -> Iterator[Fact]:
    run, scaling = sizing.run, sizing.scaling
    yield Fact("Tokens per parameter", three_digits(scaling.tokens_per_param))
    yield from _loss_facts(scaling)
    if not sizing.run_is_optimal and scaling.compute_overhead is not None:
        extra = SHARE.show(scaling.compute_overhead)
        yield Fact("Extra compute", extra, "above the least that reaches this loss")
    yield from _data_facts(scaling)
    if serving := sizing.serving:
        rival = _model(serving.training_optimal_params, serving.training_optimal_tokens)
        yield Fact(
            "Serving",
            f"{FLOPS.show(serving.inference_flops)} FLOPs",
            f"for {COUNT.show(serving.inference_tokens)} tokens through the optimum",
        )
        yield Fact(
            "Lifetime saving",
            SHARE.show(serving.compute_saved),
            f"of compute, against {rival}: the same loss, and the cheapest to train",
        )
    if (pace := sizing.cluster) and run.days is not None:
        speed = f"MFU {SHARE.show(pace.mfu)}, goodput {SHARE.show(pace.goodput)}"
        yield Fact("Cluster", f"{pace.gpus:,} x {pace.gpu_name}", speed)
        spread = between(pace.days_p10, pace.days_p90, DAYS.show)
        yield Fact("Time", DAYS.show(run.days), f"P10-P90 {spread}")
    if run.rental_usd is not None:
        yield Fact("Rent", USD.show(run.rental_usd))
    yield from _law_facts(scaling)


def _loss_facts(scaling: Scaling) -> Iterator[Fact]:
    if scaling.loss is not None:
        spread = between(scaling.loss_p10, scaling.loss_p90, _loss)
        remark = f"P10-P90 {spread}" if spread else "nats per token, on this law's own data"
        yield Fact("Loss", _loss(scaling.loss), remark)


def _data_facts(scaling: Scaling) -> Iterator[Fact]:
    if scaling.epochs:
        worth = f"worth {COUNT.show(scaling.effective_tokens)} fresh tokens"
        yield Fact("Epochs", three_digits(scaling.epochs), worth)


def _law_facts(scaling: Scaling) -> Iterator[Fact]:
    yield Fact("Law", scaling.law, scaling.law_source)
    verdict = {True: "yes", False: "no", None: "unknown"}[scaling.reach.is_outside]
    yield Fact("Extrapolated", verdict, str(scaling.reach))


def _sizes(sizing: Sizing) -> list[Section]:
    if not sizing.sizes:
        return []
    rows = [
        {
            "Parameters": COUNT.show(size.params),
            "Tokens": COUNT.show(size.tokens),
            "Tokens/param": three_digits(size.tokens_per_param),
            "Loss": _loss(size.loss),
            "Change": _signed(_loss)(size.loss_penalty),
            "Extra compute": if_known(size.compute_overhead, SHARE.show),
        }
        for size in sizing.sizes
    ]
    counted = "training and serving" if sizing.serving else "training"
    legend = f"Extra compute: FLOPs of {counted} above the least that reach the row's loss."
    table = Table.of(rows, marked_row=len(rows) // 2)
    return [Section("Other sizes, same compute", [table, Paragraph(legend, quiet=True)])]


def _lengths(sizing: Sizing) -> list[Section]:
    if sizing.run.loss is None and sizing.run.days is None:
        return []
    changes = {other.tokens: other.loss_change for other in sizing.comparisons}
    lengths = sorted([sizing.run, *sizing.comparisons], key=lambda length: length.tokens)
    rows = [
        {
            "Tokens": COUNT.show(length.tokens),
            "Epochs": if_known(length.epochs, three_digits),
            "Loss": if_known(length.loss, _loss),
            "Change": if_known(changes.get(length.tokens), _signed(_loss)),
            "Time": if_known(length.days, DAYS.show),
            "Rent": if_known(length.rental_usd, USD.show),
            "Best size": COUNT.show(length.optimal_params),
            "Its loss": if_known(length.optimal_loss, _loss),
        }
        for length in lengths
    ]
    serving = ", which gives up some loss to serve cheaply" if sizing.serving else ""
    legend = f"Best size: the optimum for the row's compute{serving}."
    if sizing.cluster:
        legend += " Time and rent are at the same batch and speed."
    title = f"Other token counts, {COUNT.show(sizing.run.params)} parameters"
    table = Table.of(rows, marked_row=lengths.index(sizing.run))
    return [Section(title, [table, Paragraph(legend, quiet=True)])]


def _laws(sizing: Sizing) -> Section:
    rows = [
        {
            "Law": law.law,
            "Parameters": COUNT.show(law.params),
            "Tokens": COUNT.show(law.tokens),
            "Tokens/param": three_digits(law.tokens_per_param),
        }
        for law in sizing.laws
    ]
    legend = "Their losses belong to different fits, so they are not compared."
    if sizing.scenario.unique_tokens or sizing.scenario.inference_tokens:
        legend = f"With ample data and no serving. {legend}"
    return Section(
        "Where the laws disagree", [Table.of(rows, marked_row=0), Paragraph(legend, quiet=True)]
    )


def _model(params: float, tokens: float) -> str:
    return f"{COUNT.show(params)} parameters on {COUNT.show(tokens)} tokens"


def _loss(nats: float) -> str:
    """Three decimals, since the choices here differ in the second and third."""
    return f"{nats:.3f}"


def _signed(show: Show) -> Show:
    return lambda change: ("-" if change < 0 else "+" if change else "") + show(abs(change))
