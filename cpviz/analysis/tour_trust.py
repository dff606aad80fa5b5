"""The Tour's close: in which weathers each model meets its target, and at what price."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cpviz.analysis.tour_study import GRADES, KINDS, Study
from cpviz.conformal.metrics import percent
from cpviz.core.choices import Shift, Task
from cpviz.evaluation.aims import listed
from cpviz.evaluation.results import Attainment, Result
from cpviz.weather import Weather

KEY = "Each cell gives the coverage and its price. Only Guaranteed and Met count as trusted."
_SEVERITIES = (3, 5)
_MODELS = {Task.SEGMENTATION: "segmenter", Task.DETECTION: "detector"}
_VERDICTS = {
    Attainment.MET: ("Met", "good"),
    Attainment.WITHIN_CHANCE: ("Borderline", "warning"),
    Attainment.MISSED: ("Missed", "error"),
    Attainment.TRIVIAL: ("Rules nothing out", "info"),
    None: ("Nothing to judge", "info"),
}


@dataclass(frozen=True)
class Cell:
    verdict: str
    tone: str
    """As `Standing.tone`."""
    figures: str
    """What was covered, and its price."""


@dataclass(frozen=True)
class Table:
    groups: tuple[str, ...]
    """A heading for each task."""
    columns: tuple[str, ...]
    """The severities under each heading."""
    rows: Mapping[str, tuple[tuple[Cell, ...], ...]]
    """By weather: for each task, a cell for each column, or one cell that spans them."""


@dataclass(frozen=True)
class Trust:
    """One task's results: in clear weather as calibrated there, and else under `adaptive`."""

    clear: Result
    weathered: Mapping[Weather, Result]

    @staticmethod
    def of(study: Study) -> "Trust":
        weathers = [Weather(kind, each) for kind in KINDS for each in _SEVERITIES]
        results = {
            weather: study.in_weather(weather, Shift.ADAPTIVE).at(study.alpha)
            for weather in weathers * study.has_weather
        }
        return Trust(study.clear.at(study.alpha), results)

    @property
    def model(self) -> str:
        return f"the {_MODELS[self.clear.experiment.task]}"

    def clause(self) -> str:
        target = percent(1 - self.clear.alpha)
        met = {at: each for at, each in self.weathered.items() if each.attainment is Attainment.MET}
        if not (results := [*[self.clear] * _is_trusted(self.clear), *met.values()]):
            return f"{self.model} is not shown to reach a useful {target}"
        lost = [each for each in self.weathered if each not in met]
        if not self.weathered:
            where = "on frames like these"
        elif _is_trusted(self.clear) and len(lost) < len(met):
            where = f"except {_places(lost)}" if lost else "in every weather tried"
        else:
            where = f"only {_places([*met], _is_trusted(self.clear))}"
        paid = price(results) + but(results, "covers ")
        return f"{self.model} meets its {target} target {where}, with {paid}"


def _places(weathers: Sequence[Weather], clear: bool = False) -> str:
    by_grade = {"": ["clear weather"] * clear}
    for kind in KINDS:
        if grades := [f"{GRADES[at]} " for at in _SEVERITIES if Weather(kind, at) in weathers]:
            grade = grades[0] if len(grades) < len(_SEVERITIES) else ""
            by_grade.setdefault(grade, []).append(kind)
    return ", and ".join(f"in {at}{listed(kinds)}" for at, kinds in by_grade.items() if kinds)


def conclusion(trusts: Sequence[Trust]) -> str:
    weathered = any(each.weathered for each in trusts)
    how = "Calibrated apart for clear and simulated weather" if weathered else "As measured"
    return f"{how}, {'; '.join(each.clause() for each in trusts)}."


def caveats(trusts: Sequence[Trust]) -> str:
    """What is guaranteed, and how the rest was measured."""
    holding = [each.model for each in trusts if each.clear.promise.holds]
    frames = sorted(result.n_test for each in trusts for result in each.weathered.values())
    promised = "None of this is guaranteed."
    if holding:
        what = "Clear weather, under its own calibration," if frames else "This"
        promised = f"{what} is guaranteed for {listed(holding)}."
    if not frames:
        return f"{promised} Predictions from files cannot be tested in simulated weather."
    return (
        f"{promised} Each other weather is only measured, on {_span([*map(str, frames)])} test "
        "frames, under the adaptive calibration."
    )


def table(trusts: Sequence[Trust]) -> Table:
    groups = tuple(
        f"{each.model.capitalize()}, asked for {percent(1 - each.clear.alpha)} of "
        + ("objects" if each.clear.experiment.task is Task.DETECTION else "pixels")
        for each in trusts
    )
    clear = tuple((_cell(each.clear, each.clear.promise.headline),) for each in trusts)
    if not any(each.weathered for each in trusts):
        return Table(groups, ("",), {"As recorded": clear})
    untested = (Cell("Not tested", "info", "its predictions come from files"),)
    rows: dict[str, tuple[tuple[Cell, ...], ...]] = {"Clear": clear}
    for kind in KINDS:
        rows[kind.capitalize()] = tuple(
            tuple(_cell(result) for at, result in each.weathered.items() if at.kind == kind)
            or untested
            for each in trusts
        )
    return Table(groups, tuple(GRADES[each].capitalize() for each in _SEVERITIES), rows)


def price(results: Sequence[Result]) -> str:
    """From the least to the most that these results pay."""
    if results[0].experiment.task is Task.DETECTION:
        boxes = sorted(each["boxes_per_frame"] for each in results)
        return f"{_span([f'{each:.0f}' for each in boxes])} boxes a frame"
    shares = sorted(each["abstained"] for each in results)
    return f"{_span([f'{each:z.0%}' for each in shares])} of pixels abstaining"


def but(results: Sequence[Result], verb: str = "") -> str:
    """A clause on people, if an average hides that they fare badly."""
    shares = sorted(at for each in results if (at := each.people_left_behind) is not None)
    texts = [f"{at:.0%}" for at in shares]
    return f", but {verb}only {_span(texts)} of people" if texts else ""


def _is_trusted(result: Result) -> bool:
    """A guarantee stands where the test frames fall short of it by luck alone."""
    lucky = result.attainment is Attainment.WITHIN_CHANCE and result.promise.holds
    return lucky or result.attainment is Attainment.MET


def _cell(result: Result, headline: str = "") -> Cell:
    verdict, tone = _VERDICTS[result.attainment]
    if result.attainment is None:
        return Cell(verdict, tone, "")
    if result.attainment is Attainment.MISSED and not result.broken:
        verdict, tone = result.promise.standing, "warning"
    if result.promise.holds and _is_trusted(result):
        verdict, tone = result.promise.standing, result.promise.standing.tone
    paid = price([result]).replace("of pixels abstaining", "abstain").removesuffix(" a frame")
    return Cell(
        str(verdict), tone, f"{result['coverage']:.1%} · {paid}" + f". {headline}" * bool(headline)
    )


def _span(texts: Sequence[str]) -> str:
    return texts[0] if texts[0] == texts[-1] else f"{texts[0]} to {texts[-1]}"
