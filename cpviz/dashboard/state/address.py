"""The view as text in the address, so that a link restores it. Defaults are left out."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import streamlit as st

from cpviz.dashboard.widgets.messages import notice

Value = TypeVar("Value")


def follow_browser(page: str) -> None:
    """Adopt an address that the browser changed: a link was opened, or Back was pressed.

    The session holds the view, since a quick second click still carries the earlier address.
    """
    state, shown = st.session_state, st.query_params.to_dict()
    bare_link = not shown and state.get("address_page") != page
    if not state.pop("address_written", False) and not bare_link:
        state["address"] = shown
    state["address_page"] = page
    _show()


def whole() -> dict[str, str]:
    return dict(st.session_state.get("address", {}))


def read(name: str, default: str = "") -> str:
    st.session_state.setdefault("address_names", set()).add(name)
    return whole().get(name, default)


def understood() -> dict[str, str]:
    """The address without what no page has asked for, such as a proxy's login token."""
    names = st.session_state.get("address_names", ())
    return {name: value for name, value in whole().items() if name in names}


def changed(**values: object) -> dict[str, str]:
    """The address with these values. None or "" goes back to the default."""
    merged = whole() | values
    return {name: str(value) for name, value in merged.items() if value not in (None, "")}


def write(**values: object) -> None:
    """Change the view, from a callback or before `st.rerun()`."""
    st.session_state["address"] = changed(**values)
    st.session_state["address_written"] = True
    _show()


def parsed(name: str, default: Value, parse: Callable[[str], Value]) -> Value:
    """The address's value, or the default with a message if `parse` raises a ValueError."""
    if not (text := read(name)):
        return default
    try:
        return parse(text)
    except ValueError:
        st.session_state["address"] = changed(**{name: None})
        _show()
        st.session_state.setdefault("address_refused", []).append(f"{name} = {text[:80]}")
        return default


def report_refused() -> None:
    if refused := st.session_state.pop("address_refused", None):
        notice(f"The link has values that do not apply: {', '.join(refused)}.", "warning")


def control(
    widget: Callable[..., Any],
    label: str,
    name: str,
    default: Value,
    parse: Callable[[str], Value],
    *,
    resets: Sequence[str] = (),
    **settings: Any,
) -> Value:
    """Draw a widget whose value lives in the address. A change also forgets those in `resets`."""
    value = st.session_state[name] = parsed(name, default, parse)

    def store() -> None:
        chosen = st.session_state[name]
        write(**dict.fromkeys(resets), **{name: None if chosen == default else chosen})

    widget(label, key=name, on_change=store, **settings)
    return value


def choice(
    widget: Callable[..., Any], label: str, name: str, options: Sequence[Value], **settings: Any
) -> Value:
    """A `control` for a selectbox, radio or segmented control. The first option is the default.

    Example: `choice(st.selectbox, "Rank by", "rank", ["errors", "abstention"], help="...")`.
    """
    default = settings.pop("default", options[0])
    if "format_func" in settings:
        settings["format_func"] = _told_apart(options, settings["format_func"])
    return control(widget, label, name, default, one_of(options), options=options, **settings)


def switch(label: str, name: str, **settings: Any) -> bool:
    """A `control` that is off by default."""
    return control(st.toggle, label, name, False, one_of((False, True)), **settings)


def one_of(options: Sequence[Value]) -> Callable[[str], Value]:
    return lambda text: options[[str(option) for option in options].index(text)]


def _told_apart(options: Sequence[Value], spell: Callable[[Value], str]) -> Callable[[Value], str]:
    """The browser reports a choice by its label, and two folders may have one name."""
    plain = {option: spell(option) for option in options}
    uses = Counter(plain.values())
    labels = {each: f"{name} ({each})" if uses[name] > 1 else name for each, name in plain.items()}
    return lambda option: labels.get(option, str(option))


def _show() -> None:
    if st.query_params.to_dict() != whole():
        st.query_params.from_dict(whole())
