import pytest
from streamlit.testing.v1 import AppTest

from cpviz.render.layers import Layer, ViewState


def page():
    from types import SimpleNamespace

    import streamlit as st

    from cpviz.dashboard.state import address
    from cpviz.dashboard.state.view_address import remember_view, view_state

    address.follow_browser("page")
    st.session_state["view"] = view_state(SimpleNamespace(alpha=0.1))
    remember_view(st.session_state["view"])


def opened(**query):
    app = AppTest.from_function(page)
    app.query_params = query
    return app.run()


def test_a_link_holds_each_opacity_that_is_not_the_usual():
    app = opened(opacity="boxes:0.25,missed:1,truth:0")
    assert app.session_state["view"].opacities == ((Layer.TRUTH, 0), (Layer.BOXES, 0.25))
    assert app.query_params == {"opacity": "truth:0,boxes:0.25"}


@pytest.mark.parametrize("text", ["0.5", "boxes:2", "boxes:nan", "sky:0.5", "boxes:0.5:1"])
def test_a_bad_opacity_is_refused(text):
    app = opened(opacity=text)
    assert app.session_state["view"] == ViewState()
    assert app.session_state["address_refused"] == [f"opacity = {text}"]
