"""A viser server on the loopback interface, which rejects cross-origin requests and opens no tunnel."""

import io
from contextlib import redirect_stdout
from http import HTTPStatus
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import viser
import websockets.asyncio.server
from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

_LOOPBACK_ADDRESS = "127.0.0.1"
_ALLOWED_HOSTNAMES = (_LOOPBACK_ADDRESS, "localhost")


class LoopbackServer(viser.ViserServer):
    """Listens on the first free port from `port` on. With 0, the operating system chooses."""

    def __init__(self, port: int) -> None:
        serve = websockets.asyncio.server.serve

        def serve_same_origin(*arguments: Any, process_request: Any, **options: Any) -> Any:
            def filter_request(connection: ServerConnection, request: Request) -> Response | None:
                if not _is_same_origin(request):
                    return connection.respond(
                        HTTPStatus.FORBIDDEN, "Only same-origin requests are accepted.\n"
                    )
                response = process_request(connection, request)
                if response is not None:
                    response.headers["X-Frame-Options"] = "DENY"
                return response

            return serve(*arguments, process_request=filter_request, **options)

        # viser has no option for a request filter, and starts to serve before its constructor returns.
        with (
            mock.patch.object(websockets.asyncio.server, "serve", serve_same_origin),
            redirect_stdout(io.StringIO()),
        ):
            super().__init__(host=_LOOPBACK_ADDRESS, port=port, verbose=False)
        self.gui.configure_theme(control_width="large", show_logo=False, show_share_button=False)
        self.gui.main_panel.dock_right()

    @property
    def url(self) -> str:
        """The address of the page."""
        return f"http://{_LOOPBACK_ADDRESS}:{self.get_port()}"

    def request_share_url(self, verbose: bool = True) -> None:
        """Do nothing. In viser, any client can request a public tunnel through this method."""

    def stop(self) -> None:
        """Stop the server, without viser's console output."""
        with redirect_stdout(io.StringIO()):
            super().stop()


def _is_same_origin(request: Request) -> bool:
    """The Host header is checked too, because DNS rebinding can point another site's name at loopback."""
    hosts = request.headers.get_all("Host")
    origins = request.headers.get_all("Origin")
    if len(hosts) != 1 or urlsplit(f"//{hosts[0]}").hostname not in _ALLOWED_HOSTNAMES:
        return False
    return origins == [f"http://{hosts[0]}"] or not (origins or "Upgrade" in request.headers)
