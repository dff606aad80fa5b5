"""Running the small scripts that do in the browser what a rerun would interrupt."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import streamlit as st

_SCRIPTS = Path(__file__).parents[1] / "scripts"


def run_script(
    name: str,
    key: str,
    data: Mapping[str, object],
    on_message: Callable[[Any], object] = lambda _: None,
) -> None:
    """Takes no room on the page. The script answers with `setTriggerValue("message", ...)`."""
    key, source = f"script-{key}", (_SCRIPTS / f"{name}.js").read_text(encoding="utf-8")

    def hear() -> None:
        on_message(st.session_state[key]["message"])

    st.components.v2.component(f"cpviz_{name}", js=source)(
        key=key, data=data, on_message_change=hear
    )
