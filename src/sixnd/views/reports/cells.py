"""Writing figures into a workbook as named cells and live formulas."""

from collections.abc import Callable, Sequence
from typing import Any

from xlsxwriter import Workbook
from xlsxwriter.utility import xl_range_abs, xl_rowcol_to_cell

from sixnd import units
from sixnd.formula import Figure
from sixnd.messages import worded
from sixnd.views.render.document import one_line
from sixnd.views.render.wording import label_for
from sixnd.views.reports.cell_units import unit_label

_NUMBER_FORMATS = {
    units.SHARE: "0.0%",
    units.WHOLE: "#,##0",
    units.TOKEN_LENGTH: "#,##0",
    units.FLOPS: "0.00E+00",
    units.BYTES: '#,##0.0,,," GB"',
    units.GPU_BYTES: '#,##0.0,,," GB"',
}
_PADDED_TEXT = "_ @_ "  # clear of the number beside it
_HEADING = {"bold": True, "bottom": 1, "bg_color": "#E8ECF1"}
_GOOD = {"font_color": "#1B6B3A", "bg_color": "#E4F3E9", "bold": True}
_BAD = {"font_color": "#B3402A", "bg_color": "#FBE3DC", "bold": True}
_STATUS_COLUMNS = 5
_STYLES: dict[str, dict[str, Any]] = {
    "text": {},
    "title": {"bold": True, "font_size": 14},
    "heading": _HEADING,
    "number heading": _HEADING | {"align": "right", "text_wrap": True},
    "quiet": {"font_color": "#5F6B7A"},
    "input": {"font_color": "#0B4FD6", "bg_color": "#FFF9E5"},
    "unit": {"font_color": "#5F6B7A", "align": "right", "shrink": True},
    "total": {"bold": True},
}


class Page:
    """One worksheet, filled from the top. Text is always written as text, never as a formula."""

    def __init__(self, book: Workbook, name: str, title: str, widths: Sequence[float]) -> None:
        self._book, self._name, self._sheet = book, name, book.add_worksheet(name)
        self._formats: dict[tuple[str, str], Any] = {}
        self.row = 0
        self._sheet.hide_gridlines(2)
        self._sheet.set_landscape()
        self._sheet.fit_to_pages(1, 0)
        for column, width in enumerate(widths):
            self._sheet.set_column(column, column, width)
        self.line(title, style="title")

    def line(self, *texts: str, style: str = "text") -> None:
        for column, text in enumerate(texts):
            self.text(column, text, style)
        self.row += 1

    def heading(self, *texts: str, numeric: int = 1) -> None:
        """A row of headings, of which `numeric` after the first stand over numbers."""
        self.row += 1
        for column, text in enumerate(texts):
            self.text(column, text, "number heading" if 0 < column <= numeric else "heading")
        self.row += 1

    def text(self, column: int, text: str, style: str = "text") -> None:
        look = self._format(style, _PADDED_TEXT if column else "General")
        self._sheet.write_string(self.row, column, one_line(worded(text, label_for)), look)

    def number(
        self, column: int, value: float, unit: units.Unit, formula: str = "", style: str = "text"
    ) -> str:
        """Write a value, or a formula with its present value. Returns the cell's address."""
        look = self._format(style, _number_format(unit, value))
        if formula:
            self._sheet.write_formula(self.row, column, "=" + formula, look, value)
        else:
            self._sheet.write_number(self.row, column, value, look)
        return str(xl_rowcol_to_cell(self.row, column))

    def words(self, column: int, formula: str, text: str, *, on_any_sheet: bool = False) -> str:
        """Write a formula whose value is text. Returns the cell's address."""
        self._sheet.write_formula(self.row, column, "=" + formula, self._format("text"), text)
        sheet = f"'{self._name}'!" if on_any_sheet else ""
        return sheet + str(xl_rowcol_to_cell(self.row, column))

    def status(self, formula: str, good: str, now: str) -> None:
        """A line named `status`, which is green while it reads `good`, and otherwise red."""
        cell = self.words(0, formula, now)
        self.name_cell(0, "status")
        for test, look in (("=", _GOOD), ("<>", _BAD)):
            rule: dict[str, Any] = {
                "type": "formula",
                "criteria": f"=${cell}{test}{quoted_text(good)}",
            }
            rule["format"] = self._book.add_format(look)
            self._sheet.conditional_format(self.row, 0, self.row, _STATUS_COLUMNS, rule)
        self.row += 1
        self._sheet.freeze_panes(self.row, 0)

    def offer(self, column: int, choices: str) -> None:
        """A menu of the named cells for the row above, which takes other values too."""
        menu = {"validate": "list", "source": f"={choices}", "show_error": False}
        self._sheet.data_validation(self.row - 1, column, self.row - 1, column, menu)

    def figure(
        self, figure: Figure, name: Callable[[Figure], str], style: str = "text", formula: str = ""
    ) -> None:
        """A row for the figure, whose value cell gets the name by which formulas call it."""
        formula = figure.definition.in_spreadsheet(name) if figure.definition else formula
        self.text(0, figure.label)
        self.number(1, figure.value, figure.unit, formula, style)
        self.name_cell(1, name(figure))
        origin = "computed" if figure.definition else figure.origin
        details = (unit_label(figure), name(figure), origin, figure.source)
        for column, text in enumerate(details, 2):
            self.text(column, text, "quiet")
        self.row += 1

    def name_cell(self, column: int, name: str) -> None:
        cell = xl_rowcol_to_cell(self.row, column, row_abs=True, col_abs=True)
        self._book.define_name(name, f"='{self._name}'!{cell}")

    def name_column(self, column: int, first_row: int, name: str) -> None:
        """Name the cells from `first_row` to the row above."""
        cells = xl_range_abs(first_row, column, self.row - 1, column)
        self._book.define_name(name, f"='{self._name}'!{cells}")

    def add_chart(self, cell: str, chart: Any) -> None:
        self._sheet.insert_chart(cell, chart)

    def span(self, row: int, columns: int) -> list[str | int]:
        """The values in one row, as a chart wants them."""
        return [self._name, row, 1, row, columns]

    def _format(self, style: str, number_format: str = "General") -> Any:
        key = (style, number_format)
        if key not in self._formats:
            self._formats[key] = self._book.add_format(
                _STYLES[style] | {"num_format": number_format}
            )
        return self._formats[key]


def quoted_text(text: str) -> str:
    """As a formula holds it."""
    return '"' + text.replace('"', '""') + '"'


def _number_format(unit: units.Unit, value: float) -> str:
    if unit in _NUMBER_FORMATS:
        return _NUMBER_FORMATS[unit]
    digits = "#,##0" if abs(value) >= 1000 else "#,##0.00" if abs(value) >= 0.1 else "0.0000"
    return "$" + digits if unit is units.USD else digits
