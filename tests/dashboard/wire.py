"""A client without a browser, and a reverse proxy. Both speak only to a test's own server."""

import http.client
import re
import select
import socket
import socketserver
import threading
import uuid
from contextlib import contextmanager, suppress

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

from tests.dashboard.harness import PATIENCE_SECONDS


class Tab:
    """One session on the Data page."""

    def __init__(self, port, websocket, cookie):
        self.port, self.websocket, self.cookie = port, websocket, cookie

    def draw(self, query="", url=None):
        """All that the page shows, as text."""
        asked = BackMsg()
        asked.rerun_script.query_string, asked.rerun_script.page_name = query, "data"
        asked.rerun_script.context_info.url = url or f"http://127.0.0.1:{self.port}/data"
        self.websocket.send(asked.SerializeToString())
        shown = []
        while not shown or not shown[-1].HasField("script_finished"):
            shown.append(ForwardMsg.FromString(self.websocket.recv(PATIENCE_SECONDS)))
            if shown[-1].HasField("new_session"):
                self.session = shown[-1].new_session.initialize.session_id
        return "".join(map(str, shown))

    def send_file(self, size):
        """The status of the answer."""
        head = b'--end\r\nContent-Disposition: form-data; name="f"; filename="a.png"\r\n\r\n'
        link = http.client.HTTPConnection("127.0.0.1", self.port)
        link.request("GET", "/_stcore/health")
        (health := link.getresponse()).read()
        token = re.search("_streamlit_xsrf=([^;]+)", health.getheader("set-cookie"))[1]
        headers = {
            "Content-Type": "multipart/form-data; boundary=end",
            "Cookie": f"{self.cookie}; _streamlit_xsrf={token}",
            "X-Xsrftoken": token,
        }
        path = f"/_stcore/upload_file/{self.session}/{uuid.uuid4()}"
        link.request("PUT", path, head + bytes(size) + b"\r\n--end--\r\n", headers)
        with link.getresponse() as answer:
            link.close()
            return answer.status


@contextmanager
def open_tab(port, origin=None, visitor=0):
    cookie = f"cpviz_visitor={visitor:032x}"
    address = f"ws://127.0.0.1:{port}/_stcore/stream"
    with connect(address, origin=origin, additional_headers={"Cookie": cookie}, proxy=None) as link:
        yield Tab(port, link, cookie)


@contextmanager
def proxy(port, **headers):
    """Yields its own port. It sets these headers on each connection's first request."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            first, _, rest = self.request.recv(65536).partition(b"\r\n")
            for name, value in headers.items():
                name = name.replace("_", "-")
                rest = re.sub(rf"(?im)^{name}:.*\n".encode(), b"", rest)
                rest = f"{name}: {value}\r\n".encode() + rest
            with socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
                server.sendall(first + b"\r\n" + rest)
                other = {server: self.request, self.request: server}
                while data := (ready := select.select([*other], [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()
