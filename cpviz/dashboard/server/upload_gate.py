"""Bounds on the files that browsers have sent, which stay in memory until they are opened."""

import threading
from collections import Counter
from dataclasses import dataclass
from typing import ClassVar

import streamlit as st
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from cpviz.dashboard.server import internals
from cpviz.dashboard.server.trust import is_local_user
from cpviz.dashboard.server.visitor import COOKIE

_MIB = 1024**2
_VISITOR_MIB = 512
_FULL_ALLOWANCES = 4
"""What all visitors together may hold."""
_BOOKKEEPING = 2048
"""What even an empty file costs."""
_INSTALLING = threading.Lock()


def allowance_mib(shared: bool) -> int:
    """For all that one person has sent and not yet opened, in all their tabs."""
    most: int = st.get_option("server.maxUploadSize")
    return min(most, _VISITOR_MIB) if shared else most


@dataclass
class _Claim:
    visitor: str | None
    """None is the local user."""
    session: str
    file: str
    size: int
    arriving: bool = True


class UploadGate:
    """Middleware that refuses a file before its first byte is read."""

    installed: ClassVar[bool] = False
    local_sessions: ClassVar[set[str | None]] = set()
    refused: ClassVar[Counter[str]] = Counter()
    """How many files of each session."""

    def __init__(self, app: ASGIApp) -> None:
        UploadGate.installed = True
        self._app = app
        self._claims: list[_Claim] = []
        self._held = Counter[str | None]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (target := internals.upload_target(scope)):
            return await self._app(scope, receive, send)
        request, (session, file) = Request(scope), target
        length = request.headers.get("content-length", "")
        if not length.isdecimal() or "transfer-encoding" in request.headers:
            return await PlainTextResponse("State the file's length.", 411)(scope, receive, send)
        visitor = None if session in self.local_sessions else request.cookies.get(COOKIE, "")
        claim = _Claim(visitor, session, file, int(length) + _BOOKKEEPING)
        if not self._fits(claim):
            self._forget_freed()
        if not self._fits(claim):
            self.refused[session] += 1
            return await PlainTextResponse("No room for this file.", 413)(scope, receive, send)
        self._claims.append(claim)
        self._held[visitor] += claim.size
        try:
            return await self._app(scope, receive, send)
        finally:
            claim.arriving = False

    def _fits(self, claim: _Claim) -> bool:
        shared = claim.visitor is not None
        room = allowance_mib(shared) * _MIB + _BOOKKEEPING
        visitors = self._held.total() - self._held[None]
        crowded = shared and visitors + claim.size > _FULL_ALLOWANCES * room
        return self._held[claim.visitor] + claim.size <= room and not crowded

    def _forget_freed(self) -> None:
        for session in {*(claim.session for claim in self._claims), *self.refused}:
            if internals.end_if_disconnected(session):
                del self.refused[session]
        self._claims = [
            each
            for each in self._claims
            if each.arriving or internals.holds_upload(each.session, each.file)
        ]
        self._held.clear()
        for claim in self._claims:
            self._held[claim.visitor] += claim.size


def guard_uploads(page_takes_files: bool) -> None:
    """Call on every run of every page."""
    with _INSTALLING:
        if not UploadGate.installed:
            internals.wrap_running_server(UploadGate)
    if is_local_user():
        UploadGate.local_sessions.add(internals.current_session())
    if not page_takes_files:
        free_uploads()


def free_uploads() -> None:
    """Give this tab's share of the allowance back."""
    internals.drop_uploads()
    del UploadGate.refused[internals.current_session() or ""]


def refused_files() -> int:
    """How many of this tab's files found no room since `free_uploads`."""
    return UploadGate.refused[internals.current_session() or ""]
