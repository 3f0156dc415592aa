"""Bounds on what cheroot reads of a request's body, beyond what the application asks for."""

from typing import Any

from cheroot import server, wsgi

from palisade_console.api.shapes import MAX_POLICY_BYTES

_LARGEST = MAX_POLICY_BYTES  # no route takes more
_PIECE = 64 * 1024


class BoundedGateway(wsgi.Gateway_10):
    """cheroot would hold in memory all of a body that was refused, and any one chunk of a body."""

    def __init__(self, req: Any) -> None:
        if req.chunked_read:
            source = server.SizeCheckWrapper(req.conn.rfile, _LARGEST)
            req.rfile = server.ChunkedRFile(source, _LARGEST)
            req.close_connection = True  # or what is left unread would pass for a request
        super().__init__(req)

    def start_response(self, status: str, headers: Any, exc_info: Any = None) -> Any:
        """A client may not hear the answer until it has sent all, so a plausible body is read."""
        body = self.req.rfile
        if getattr(body, "remaining", 0) > _LARGEST:
            self.req.close_connection = True
        else:
            while getattr(body, "remaining", 0) and body.read(_PIECE):
                pass
        return super().start_response(status, headers, exc_info)
