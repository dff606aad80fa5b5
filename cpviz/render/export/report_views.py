"""All that a report's viewer can show: frames, switch positions, bookmarks and the Tour."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cpviz.analysis.noted import Bookmark
from cpviz.analysis.tour import Step
from cpviz.core.choices import MODE_TITLES
from cpviz.core.errors import CpvizError
from cpviz.core.links import between
from cpviz.data.dataset import Entry
from cpviz.evaluation.calibration import Calibration
from cpviz.evaluation.inspection import Inspection
from cpviz.evaluation.setting import Setting, Settled
from cpviz.render.export.report_assets import Assets
from cpviz.render.layers import (
    ALPHAS,
    Layer,
    ViewState,
    parse_layers,
    parse_opacities,
    parse_zoom,
)
from cpviz.render.overlays import draw_overlay, to_jpeg
from cpviz.render.viewer.blob import Blob, pack
from cpviz.render.viewer.payload import scene_payload
from cpviz.render.viewer.scene import Scene
from cpviz.weather import KINDS

View = dict[str, Any]
"""As report.js takes it: its `scenes`, and its own `state` unless it follows the reader's."""
Settle = Callable[[Sequence[Setting], float], Sequence[Settled]]
_THUMBNAIL_WIDTH = 320
_LIGHT = "To keep the file small, this picture has no entropy, set sizes or pixel details."


@dataclass
class Views:
    room: float
    """In bytes."""
    assets: Assets = field(default_factory=Assets)
    by_name: dict[str, View] = field(default_factory=dict)
    """The name is the page's #fragment. The first one opens."""

    def add_frame(
        self,
        name: str,
        parts: Sequence[Settled],
        entry: Entry,
        thumbnail: ViewState | None = None,
        whole: bool = False,
    ) -> View:
        inspections, setting = [each.inspect(entry) for each in parts], parts[0].setting
        caption = setting.weather.describe().capitalize() if setting.weather else ""
        scene = Scene(inspections, caption, [each.measured for each in parts if each.measured])
        view: View = {
            **self._shown([scene], " ".join(map(_origin, parts)), whole),
            "weather": str(setting.weather or "clear"),
            "mode": setting.mode,
            "frame": entry.name,
            "setting": setting_in_words(setting),
        }
        if thumbnail:
            view["thumbnail"] = self._thumbnail(inspections, thumbnail)
        self.by_name[name] = view
        return view

    def add_bookmark(self, name: str, bookmark: Bookmark, settle: Settle) -> None:
        noted, usual = bookmark.view, ViewState()

        def read(name: str, parse: Callable[[str], Any], default: Any) -> Any:
            try:
                return parse(noted[name]) if name in noted else default
            except ValueError as error:
                raise CpvizError(f"The {name} of a note cannot be read.") from error

        state = ViewState(
            read("alpha", between(0, 1), usual.alpha),
            read("layers", parse_layers, usual.layers),
            read("opacity", parse_opacities, ()),
        )
        focus = read("zoom", lambda text: parse_zoom(bookmark.entry.name, text), None)
        parts = settle(bookmark.settings, state.alpha)
        view = self.add_frame(name, parts, bookmark.entry, state, whole=True)
        view |= {"state": asdict(state), "focus": focus}

    def add_step(self, name: str, step: Step) -> None:
        scenes = [
            Scene([each.inspection()], each.caption, [each.evaluation], each.bare)
            for each in step.sides
        ]
        self.by_name[name] = {
            **self._shown(scenes, step.note),
            "state": asdict(ViewState(step.alpha, tuple(map(Layer, step.layers)))),
            "findings": list(map(step.finding, ALPHAS)) if scenes else None,
        }

    def switches(self) -> dict[str, dict[str, str]]:
        """For each switch, its values with their titles."""
        positions = [view for name, view in self.by_name.items() if "/" in name]
        weathers = [view["weather"].partition(":") for view in positions]
        kinds, modes = {kind for kind, _, _ in weathers}, {view["mode"] for view in positions}
        return {
            "kinds": {each: each.capitalize() for each in ("clear", *KINDS) if each in kinds},
            "severities": {each: each for each in sorted(at for _, _, at in weathers if at)},
            "modes": {mode: title for mode, title in MODE_TITLES.items() if mode in modes},
        }

    def _shown(self, scenes: Sequence[Scene], about: str, whole: bool = False) -> View:
        """A scene's extras are most of its size, so only a `whole` one has them past the room."""
        full = not whole and sum(map(len, self.assets.values())) > self.room
        keys, lacking = [], False
        for payload in map(scene_payload, scenes):
            extras = {
                name: self.assets.add(content)
                for name, content in payload["extras"].items()
                if not full or Blob(content).key in self.assets
            }
            lacking |= len(extras) < len(payload["extras"])
            keys.append(self.assets.add(pack(payload | {"extras": extras})))
        return {"scenes": keys, "about": about + f" {_LIGHT}" * lacking}

    def _thumbnail(self, inspections: Sequence[Inspection], state: ViewState) -> str:
        picture = draw_overlay(
            inspections, state.alpha, state.layers, _THUMBNAIL_WIDTH, state.opacity_by_layer
        )
        return self.assets.add(to_jpeg(picture))


def position_name(setting: Setting) -> str:
    """Only the switches' views have a slash in their name."""
    return f"{setting.weather or 'clear'}/{setting.mode}"


def setting_in_words(setting: Setting) -> str:
    weather = setting.weather.describe() if setting.weather else "clear (no weather added)"
    return f"{weather.capitalize()} · {MODE_TITLES[setting.mode]} mode"


def _origin(part: Settled) -> str:
    """Reports are shared, so no model's folder is named."""
    model, file = part.scorer.identity.model, part.setting.calibrate_on
    text = f"{part.setting.task.capitalize()} by {model}: {part.origin}"
    for path in (model, file.identity.model) if isinstance(file, Calibration) else (model,):
        text = text.replace(path, Path(path).name)
    return text
