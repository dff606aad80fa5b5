import re
from pathlib import Path

import PIL.Image

from cpviz.core.choices import DEFAULT_MODELS, Task
from tests.streets import photo, tiny_model, write_streets

PAGE = Path(__file__).parents[2] / "docs" / "api.md"


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(DEFAULT_MODELS, Task.DETECTION, tiny_model(Task.DETECTION))
    write_streets(tmp_path / "kitti_object")
    PIL.Image.fromarray(photo(99)).save("street.png")
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    names = {}
    for example in examples:
        exec(example, names)
    assert len(examples) == 5
    assert len(names["detections"]) > 0
