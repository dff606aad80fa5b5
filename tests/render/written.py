"""Reading a report's file as its script does."""

import base64
import json
import re
import zlib


class Written:
    def __init__(self, page):
        self.page = page
        content = re.search(r'id="content">(.*?)</script>', page)[1]
        self.views = dict(json.loads(content)["views"])
        block = re.search(r'class="verdict".*?<noscript>', page, re.DOTALL)[0]
        self.verdict = re.findall("<p>(.*)</p>", block)

    def scene(self, view):
        return self._scene(view)[0]

    def frame(self, view):
        header, arrays = self._scene(view)
        start, length = header["blob"]["offset"], header["blob"]["length"]
        return _unpacked(arrays[start : start + length])[0]

    def figure(self, view, task, name, stop):
        """As the frame's card shows it."""
        [readout] = [each for each in self.frame(view)["readouts"] if each["task"] == task]
        return next(each for each in readout["columns"] if each["figure"] == name)["texts"][stop]

    def _scene(self, view):
        packed = re.search(f'id="asset-{self.views[view]["scenes"][0]}">([^<]*)', self.page)[1]
        return _unpacked(base64.b64decode(packed))


def _unpacked(deflated):
    content = zlib.decompress(deflated)
    end = 4 + int.from_bytes(content[:4], "little")
    return json.loads(content[4:end]), content[end:]
