"""Any result as a notebook or `print` shows it."""

from importlib import import_module

from sixnd.records import Record
from sixnd.views.render import html, terminal
from sixnd.views.render.document import Code, Document, Section

# A result's class: the module under `views.results` and the function that describe it.
_VIEWS = {
    "Plan": ("plan", "describe"),
    "PhasedPlan": ("plan", "describe"),
    "Check": ("check", "describe"),
    "Gpus": ("gpus", "describe"),
    "Rentals": ("rent", "describe"),
    "Sweep": ("sweep", "describe"),
    "Sizing": ("scale", "describe"),
    "LawFit": ("scale", "describe_fit"),
    "ModelSummary": ("model", "describe"),
    "PresetList": ("model", "describe"),
    "RankedLayouts": ("layouts", "describe"),
    "TrackReport": ("track", "describe"),
    "AuditReport": ("audit", "describe"),
    "Validation": ("validate", "describe"),
}


def as_text(result: Record) -> str:
    return terminal.as_text(document_of(result))


def as_html(result: Record) -> str:
    return html.as_html(document_of(result))


def document_of(result: Record) -> Document:
    if type(result).__name__ == "Export":
        return [Section("", [Code(str(result))])]
    module, function = _VIEWS[type(result).__name__]
    document: Document = getattr(import_module(f"sixnd.views.results.{module}"), function)(result)
    return document
