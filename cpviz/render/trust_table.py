"""The Tour's closing table as HTML, for the page and the report."""

from html import escape

from cpviz.analysis.tour_trust import Cell, Table


def trust_table(table: Table) -> str:
    def cell(own: Cell, span: int) -> str:
        words = f"<b>{escape(own.verdict)}</b> {escape(own.figures)}"
        return f'<td class="cp-{own.tone}" colspan="{span}">{words}</td>'

    width = len(table.columns)
    rows = [
        "<td></td>" + "".join(f'<th colspan="{width}">{escape(x)}</th>' for x in table.groups),
        "<td></td>" + "".join(f"<th>{escape(x)}</th>" for x in table.columns * len(table.groups)),
        *(
            f'<th scope="row">{escape(name)}</th>'
            + "".join(cell(own, width // len(cells)) for cells in groups for own in cells)
            for name, groups in table.rows.items()
        ),
    ]
    return f'<table class="cp-trust">{"".join(f"<tr>{row}</tr>" for row in rows)}</table>'
