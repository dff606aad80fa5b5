"""Who is looking, and where their notes, uploads and answers are kept."""

import hashlib
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

import streamlit as st

from cpviz.core.storage import home_dir
from cpviz.dashboard.server.hosting import Hosting, visitors_dir

COOKIE = "cpviz_visitor"
_COOKIE_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True)
class Visitor:
    folder: Path
    """The local user's one durable folder, or else this browser's own."""

    @property
    def notes_folder(self) -> Path:
        return self.folder / "notes"

    @property
    def uploads_folder(self) -> Path:
        return self.folder / "uploads"


def title_file(upload: Path) -> Path:
    """Holds the name under which an upload was sent."""
    return upload.with_name(f"title-{upload.name}.txt")


def current_visitor() -> Visitor:
    if not Hosting.current().shared:
        return Visitor(home_dir().resolve())
    # Messages may name the folder, so its name must not give the secret away.
    return Visitor(visitors_dir() / hashlib.sha256(_secret().encode()).hexdigest()[:32])


def leave_cookie() -> None:
    """Lets a reload or a second tab find the same folder. The address never carries the secret."""
    cookie = f"{COOKIE}={_secret()}; path=/; max-age={_COOKIE_SECONDS}; SameSite=Strict"
    script = f"<script>document.cookie = '{cookie}'</script>"
    st.html(script, width="content", unsafe_allow_javascript=True)


def _secret() -> str:
    if COOKIE not in st.session_state:
        sent = str(st.context.cookies.get(COOKIE))
        well_formed = re.fullmatch("[0-9a-f]{32}", sent)
        st.session_state[COOKIE] = sent if well_formed else secrets.token_hex(16)
    return st.session_state[COOKIE]
