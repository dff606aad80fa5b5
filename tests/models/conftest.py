from importlib.util import find_spec

import pytest

from cpviz.models.adapters import owlvit_text  # noqa: F401 Its own use of the cache is no graph.
from cpviz.models.inference import compiled


@pytest.fixture
def compiling(monkeypatch, tmp_path):
    """Tiny models compile, into an empty cache. The list gains whether each graph passed."""
    if not find_spec("openvino"):
        pytest.skip("needs OpenVINO")
    results, cached = [], compiled.cached

    def counted(identity, make):
        def watched():
            results.append(bool(content := make()))
            return content

        return cached(identity, watched)

    monkeypatch.setenv("CPVIZ_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(compiled, "FEWEST_WEIGHTS", 0)
    monkeypatch.setattr(compiled, "cached", counted)
    return results
