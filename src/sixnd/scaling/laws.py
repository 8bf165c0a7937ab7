"""The published laws, and finding a law by its name or file."""

from os.path import exists
from pathlib import Path

from sixnd.errors import InputError, did_you_mean, quoted
from sixnd.files import may_open_files
from sixnd.messages import Message
from sixnd.scaling.forms import Law, LossCurve, PowerLaw, SizeRule, tokens_within
from sixnd.scaling.law_file import read_law

PETAFLOP_DAY = 8.64e19

# The runs of Hoffmann et al.'s figure 4, as Besiroglu et al. read them from it.
_CHINCHILLA_RUNS = {
    "flops": (1.4e18, 1.3e22),
    "params": (57e6, 16e9),
    "tokens_per_param": (0.45, 342.0),
}

# Through the paper's own extrapolation, 16.55T tokens at 3.8e25 FLOPs. Its printed constants,
# 0.29 C^0.53, are rounded too far: they give 10.5T there.
_LLAMA3_PARAMS = PowerLaw(tokens_within(3.8e25, 16.55e12), 3.8e25, 1 - 0.537)

PUBLISHED_LAWS = {
    law.name: law
    for law in (
        Law(
            "besiroglu",
            "Besiroglu et al. 2024 (arXiv 2404.10102)",
            LossCurve(E=1.81686, A=482.00572, B=2085.4342, alpha=0.34781, beta=0.36585),
            _CHINCHILLA_RUNS,
        ),
        Law(
            "hoffmann",
            "Hoffmann et al. 2022 (arXiv 2203.15556), approach 3, unrounded",
            LossCurve(E=1.693374, A=406.401, B=410.7228, alpha=0.33917084, beta=0.2849083),
            _CHINCHILLA_RUNS,
        ),
        Law(
            "kaplan",
            "Kaplan et al. 2020 (arXiv 2001.08361)",
            SizeRule(
                params=PowerLaw(1.3e9, PETAFLOP_DAY, 0.73),
                loss=PowerLaw(1.0, 3.1e8 * PETAFLOP_DAY, -0.050),
            ),
            {"params": (768.0, 1.5e9)},  # unverified, as are the constants of its best size
        ),
        Law(
            "llama3",
            "The Llama 3 report (arXiv 2407.21783), section 3.2.1",
            SizeRule(_LLAMA3_PARAMS),
            {"flops": (6e18, 1e22)},
        ),
    )
}


def named_law(name: str) -> Law:
    """A published law. It never touches a file."""
    if law := _published(name):
        return law
    raise InputError(
        Message("{--law} {} is not one of {}.", quoted(name), ", ".join(PUBLISHED_LAWS))
        + did_you_mean(name, PUBLISHED_LAWS),
        "law",
    )


def find_law(name_or_file: str | Path) -> Law:
    """A published law, or the law in a file."""
    typed = str(name_or_file)
    if _published(typed) or not may_open_files():
        return named_law(typed)
    is_path = Path(typed).suffix or Path(typed).name != typed or exists(typed)  # noqa: PTH110
    return read_law(Path(typed)) if is_path else named_law(typed)


def _published(name: str) -> Law | None:
    return PUBLISHED_LAWS.get(name.lower().replace("-", "").replace(" ", ""))
