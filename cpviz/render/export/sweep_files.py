"""Writing a sweep's tables and figures to a folder."""

import io
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import xxhash
from matplotlib.figure import Figure

from cpviz.analysis.sweep import Finished
from cpviz.core.choices import Mode, Preset
from cpviz.core.errors import CpvizError
from cpviz.core.storage import require_writable, write_atomically
from cpviz.render import tables
from cpviz.render.export.loss_figure import loss_figure

_MANIFEST = ".cpviz-sweep"
_SUFFIXES = (".json", ".csv", ".md", ".tex", ".png", ".pdf")
_TABLES = {
    Preset.MODES: tables.paper_tables,
    Preset.PAPER: tables.paper_tables,
    Preset.WEATHER: tables.weather_tables,
    Preset.SLIDES: tables.slides_tables,
}


def check_sweep_folder(folder: Path) -> None:
    """Refuse before the long work what can be foreseen."""
    require_writable(folder / "results.json")
    _require_ours(folder, ("results.json", "results.csv", "tables.md"))


def write_sweep(preset: Preset, finished: Sequence[Finished], folder: Path) -> None:
    """Replaces an earlier sweep's files, unless someone has edited them."""
    rows = [row for each in finished for row in each.rows]
    texts = {
        "results.json": json.dumps(rows, indent=1),
        "results.csv": tables.to_csv(tables.results_table(rows)),
    }
    page = []
    for title, table in _TABLES[preset](rows).items():
        name = _stem(title)
        texts[f"{name}.csv"] = tables.to_csv(table)
        texts[f"{name}.md"] = tables.to_markdown(table) + "\n"
        texts[f"{name}.tex"] = tables.to_latex(table) + "\n"
        page.append(f"## {title}\n\n{texts[f'{name}.md']}")
    texts["tables.md"] = "\n".join([*page, tables.LEGEND]) + "\n"
    # The byte-order mark makes spreadsheets read α as α.
    files = {
        name: text.encode("utf-8-sig" if name.endswith(".csv") else "utf-8")
        for name, text in texts.items()
    }
    if preset is not Preset.WEATHER:
        figure = (loss_figure if preset is Preset.SLIDES else _risk_coverage_figure)(finished)
        for suffix in ("png", "pdf"):
            figure.savefig(picture := io.BytesIO(), dpi=160, format=suffix)
            files[f"figure-1.{suffix}"] = picture.getvalue()
    _require_ours(folder, files)
    earlier = _our_files(folder)
    # Listed first, so that a run that is killed halfway still knows them all.
    hashes = [*earlier.values(), *(_hash(name, content) for name, content in files.items())]
    write_atomically(folder / _MANIFEST, "\n".join(hashes).encode())
    for name in earlier.keys() - files.keys():
        (folder / name).unlink()
    for name, content in files.items():
        write_atomically(folder / name, content)


def _stem(title: str) -> str:
    short = title.split(". ")[0].lower().replace("β", "beta")
    return re.sub(r"[^a-z0-9.]+", "-", short).strip("-.")


def _hash(name: str, content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(name.encode(errors="replace") + content)


def _our_files(folder: Path) -> dict[str, str]:
    """By name, the hashes of the files that are as a sweep wrote them."""
    found = {
        path.name: _hash(path.name, path.read_bytes())
        for path in folder.glob("*")
        if path.suffix in _SUFFIXES and path.is_file()
    }
    if (folder / _MANIFEST).is_file():
        listed = (folder / _MANIFEST).read_text().split()
        return {name: each for name, each in found.items() if each in listed}
    page = (folder / "tables.md").read_text("utf-8", "replace") if "tables.md" in found else ""
    if not (tables.LEGEND in page and (folder / "finished").is_dir()):
        return {}
    # A sweep of release 0.1 names its files only there.
    stems = {"results", "tables", "figure-1", *map(_stem, re.findall("^## (.*)", page, re.M))}
    return {name: each for name, each in found.items() if Path(name).stem in stems}


def _require_ours(folder: Path, names: Iterable[str]) -> None:
    ours = _our_files(folder)
    if taken := [name for name in names if (folder / name).exists() and name not in ours]:
        raise CpvizError(
            f"{folder / taken[0]} is not as a sweep wrote it, and would be lost. Move it, or give "
            "--out another folder."
        )


def _risk_coverage_figure(finished: Sequence[Finished]) -> Figure:
    """A row for each weather and a column for each model; dashed is the paper's detection rule."""
    firsts = [each.rows[0] for each in finished]
    conditions = list(dict.fromkeys(row["test_data"] or row["weather"] for row in firsts))
    models = list(dict.fromkeys(row["model"] for row in firsts))
    figure = Figure((5 * len(models), 3.6 * len(conditions)), layout="constrained")
    grid = figure.subplots(len(conditions), len(models), squeeze=False)
    for row, each in zip(firsts, finished, strict=True):
        if row["method"] == "entropy":
            continue  # Pixels are ranked by entropy under either rule.
        condition, curve = row["test_data"] or row["weather"], each.curve
        axes = grid[conditions.index(condition), models.index(row["model"])]
        published = row["method"] == "best-match"
        axes.plot(
            curve["x"],
            curve["risk"],
            f"C{list(Mode).index(row['mode'])}{'--' if published else '-'}",
            label=f"{row['mode']}{', best-match' * published} (AURC {row['aurc']:.3f})",
        )
        axes.set_title(f"{row['model']}, {condition}", parse_math=False)
        axes.set(xlabel=curve["x_name"], ylabel="risk", xlim=(0, 1))
        axes.legend(fontsize="x-small")
    return figure
