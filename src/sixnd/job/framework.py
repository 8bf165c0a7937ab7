"""What sixnd knows about a training framework. Each one is a file under frameworks/."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, get_args

if TYPE_CHECKING:
    from sixnd.job.job import Job

Recompute = Literal["none", "selective", "half", "full"]
RECOMPUTE: tuple[str, ...] = get_args(Recompute)
DEGREES = ("tp", "pp", "vp", "cp", "ep", "etp")


@dataclass(frozen=True)
class Rule:
    """A condition on the layout's columns that `holds` names as its arguments.

    `violation` is formatted with the values of a layout that fails it.
    """

    holds: Callable[..., Any]
    violation: str = ""

    @property
    def needs(self) -> tuple[str, ...]:
        code = self.holds.__code__
        return code.co_varnames[: code.co_argcount]

    def on(self, columns: Mapping[str, Any]) -> Any:
        return self.holds(*(columns[name] for name in self.needs))


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    degrees: tuple[str, ...] = ()
    on_request: tuple[str, ...] = ()  # degrees that are legal, but too unusual to propose
    zero_stages: tuple[int, ...]  # the most usual first
    recompute: tuple[str, ...] = ("none", "selective", "full")
    sequence_parallel: bool = True
    shards_in_groups: bool = True
    replicates_kv_heads: bool = False  # so TP may exceed them
    chunked_loss: bool = True
    graphs_whole_layers: bool = True  # if not, a graphed expert layer cannot be recomputed whole


@dataclass(frozen=True, eq=False)
class Option:
    """Settings that the search tries, unless the user has given one of them."""

    settings: Mapping[str, Any]
    since_year: float = 0
    least_gpus: int = 1
    needs_experts: bool = False
    shortens: tuple[str, ...] = ()  # tried only where these parts of a step take time
    only_if_needed: bool = False  # tried only where nothing else fits


@dataclass(frozen=True, eq=False)
class Release:
    """`defaults` are the fields of Software that changed with it. `year` is a decimal."""

    name: str
    year: float
    source: str
    defaults: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, kw_only=True)
class Framework:
    name: str
    title: str
    capabilities: Capabilities
    releases: tuple[Release, ...]  # the oldest first; that one also stands for all before it
    rules: Callable[["Job"], Iterable[Rule]] = lambda job: ()
    aliases: tuple[str, ...] = ()
    options: tuple[Option, ...] = ()
    backends: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # their defaults
    default_seq_len: int | None = None  # where it has one of its own
    terms: Mapping[str, str] = field(default_factory=dict)  # its words for "name" or "name=value"
    # What an empty cell means in its published runs, where that is not a plan's default.
    empty_cells: Callable[[Mapping[str, Any]], dict[str, Any]] = lambda row: {}

    def setting(self, name: str, value: object) -> str | None:
        """An input's value in this framework's own words, where it has some."""
        own_name = self.terms.get(name)
        return self.terms.get(f"{name}={value}") or (own_name and f"{own_name}={value}")

    def releases_until(self, year: float | None) -> tuple[Release, ...]:
        first, *later = self.releases
        return first, *(release for release in later if year is None or release.year <= year)
