"""A scenario's machine fills in the inputs that were not typed; its currency becomes dollars."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

from pydantic import ModelWrapValidatorHandler, PrivateAttr, model_validator

from sixnd.errors import InputError, for_input
from sixnd.hardware.accelerators import Accelerator
from sixnd.hardware.find import find_accelerator
from sixnd.hardware.offers import SPOT_PRICE, Offer, find_offer
from sixnd.messages import Message
from sixnd.scenario.fields import UNSOURCED, Input, declarations
from sixnd.scenario.money import amounts_in, currency_of, is_money
from sixnd.scenario.own_offers import read_offers
from sixnd.scenario.quote import PRICES, SPARES, QuoteInputs
from sixnd.scenario.work import ClusterInputs
from sixnd.units import DOLLAR, HOURS_PER_MONTH, Currency

_PLACING = {"machine", "currency", "exchange_rate"}
_declarations = cache(declarations)


@dataclass(frozen=True)
class _Placement:
    offer: Offer | None = None
    sources: Mapping[str, str] = field(default_factory=dict)  # of the inputs that it supplied
    amounts: Mapping[str, float] = field(default_factory=dict)  # as typed, where not in dollars


class Placed(QuoteInputs, ClusterInputs):
    """An input that the machine supplies has its value here, but does not count as given."""

    _placement: _Placement = PrivateAttr(default_factory=_Placement)

    @property
    def offer(self) -> Offer | None:
        return self._placement.offer

    @property
    def money(self) -> Currency:
        return currency_of(self.currency, self.exchange_rate)

    @property
    def given_price(self) -> str | None:
        """The name of the input that holds the rent, typed or the machine's."""
        return next((name for name in PRICES if getattr(self, name) is not None), None)

    @property
    def is_sold_by_node(self) -> bool:
        """A machine that is priced by the node is sold so, whatever price is typed over its own."""
        if self.offer and "price_per_gpu_hour" not in self.offer.inputs:
            return True
        return self.given_price not in (None, "price_per_gpu_hour")

    @property
    def names_gpu(self) -> bool:
        return bool(self.offer) or "gpu" in self.model_fields_set

    def accelerator(self) -> Accelerator:
        with for_input("gpu"):
            gpu = find_accelerator(self.gpu)
        return self.offer.wired(gpu) if self.offer else gpu

    def own_offers(self) -> tuple[Offer, ...]:
        return read_offers(self.offers, self.money)

    def usd_per_gpu_hour(self, gpu: Accelerator | None) -> float | None:
        """The rent in one figure, for a run that has no worksheet."""
        if not self.given_price:
            return gpu.rent.usd if gpu and gpu.rent and not (self.offer or self.spot) else None
        per_node = self.gpus_per_node or (gpu or self.accelerator()).server.gpus
        gpu_hours = dict(zip(PRICES, (1, per_node, per_node * HOURS_PER_MONTH), strict=True))
        return float(getattr(self, self.given_price) / gpu_hours[self.given_price])

    def as_typed(self, name: str) -> Any:
        return self._placement.amounts.get(name, getattr(self, name))

    def supplier_of(self, name: str) -> str:
        """The source of an input that the machine supplied; else empty."""
        return self._placement.sources.get(name, "")

    def source_of(self, name: str, input_: Input) -> str:
        """A typed input has none, unless it was converted to dollars."""
        if name in self._placement.amounts:
            return f"{self.currency} {self.as_typed(name):,.10g} at ${self.money.usd:g} each"
        if name in self.model_fields_set:
            return ""
        return self.supplier_of(name) or input_.source or UNSOURCED

    @model_validator(mode="wrap")
    @classmethod
    def _place(cls, typed: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(typed, dict) or not typed.keys() & _PLACING:
            return validate(typed)
        declared = _declarations(cls)
        first = validate({name: typed[name] for name in typed if not is_money(declared.get(name))})
        money = first.money
        amounts = amounts_in(money, typed, declared) if money.code != DOLLAR else {}
        offer = find_offer(first.machine, first.own_offers()) if first.machine else None
        supplied = _supplied(offer, first, typed) if offer else {}
        dollars = {name: amount * money.usd for name, amount in amounts.items()}
        placed = validate(typed | dollars | {name: value for name, (value, _) in supplied.items()})
        placed.model_fields_set.difference_update(supplied)
        sources = {name: source for name, (_, source) in supplied.items()}
        placed._placement = _Placement(offer, sources, amounts)
        return placed


def _supplied(offer: Offer, first: Placed, typed: Mapping[str, Any]) -> dict[str, tuple[Any, str]]:
    """The offer's inputs that nothing typed stands in for, each with its source."""
    taken = {name for name, value in typed.items() if value is not None}
    for rivals in (PRICES, SPARES):
        taken.update(rivals if taken.intersection(rivals) else ())
    if "gpu" in taken and first.accelerator().id != offer.gpu_id:
        taken.update(PRICES)  # the price was that of another part
    supplied = {name: (value, offer.cited(name)) for name, value in offer.inputs.items()}
    if first.spot and not offer.inputs.get("spot") and not taken.intersection(PRICES):
        if offer.spot_price_per_node_hour is None:
            raise InputError(
                Message(
                    "no spot price is known for {}. Give {--price-per-node-hour}.", offer.title
                ),
                "spot",
            )
        source = "spot price of " + offer.cited(SPOT_PRICE)
        supplied["price_per_node_hour"] = offer.spot_price_per_node_hour, source
    return {name: entry for name, entry in supplied.items() if name not in taken}
