"""An administrator who follows the console's links, and so finds all its pages."""

import html
import re
import time
from collections import Counter, deque
from collections.abc import Iterable
from functools import partial
from urllib.parse import parse_qs, unquote, urldefrag, urljoin, urlsplit

import requests
from flask import Flask

from palisade_bench.results import BenchError
from palisade_console import guard
from palisade_lab import eventually

USER, PASSWORD = "bench", "a password for the benchmark"

_OF_EACH_KIND = 2
_BUSY = 'aria-busy="true"'
# These answer a script or a form; no link leads to them.
_UNLINKED = {"enrolment.test", "objects.choices"}


class Visitor:
    def __init__(self, url: str, app: Flask) -> None:
        """`app` only names the routes of the server at `url`."""
        self.slowest_first = 0.0  # milliseconds
        self._url, self._app = url, app
        self._unfinished: set[str] = set()
        self._http = requests.Session()
        self._http.trust_env = False
        (token,) = re.findall(r'name="csrf_token" value="(.*?)"', self.get("/sign-in").text)
        form = {"csrf_token": token, "name": USER, "password": PASSWORD}
        self._http.post(f"{url}/sign-in", form, allow_redirects=False).raise_for_status()

    def close(self) -> None:
        self._http.close()

    def get(self, path: str) -> requests.Response:
        answer = self._http.get(self._url + path)
        if not answer.ok or (answer.history and "/sign-in" in answer.url):
            raise BenchError(f"{path} answered with {answer.status_code}, from {answer.url}.")
        return answer

    def time(self, path: str) -> float:
        """Milliseconds until the last byte."""
        began = time.perf_counter()
        self.get(path)
        return 1000 * (time.perf_counter() - began)

    def await_finished(self, paths: Iterable[str], seconds: float) -> None:
        """A page that shows a spinner in place of its findings would be too easy to render."""
        for path in self._unfinished.intersection(paths):
            eventually(partial(self._is_finished, path), f"{path} to be finished", timeout=seconds)

    def _is_finished(self, path: str) -> bool:
        return _BUSY not in self.get(path).text

    def explore(self, *starts: str) -> dict[str, str]:
        """Paths with their routes: the starts, and a few of each kind that links and searches
        lead to. Downloads are no pages. A page that is not found is an error."""
        routes = self._app.url_map.bind("localhost")
        waiting, seen = deque(starts), set(starts)
        kinds: Counter[object] = Counter()
        pages, reached = {}, set()
        while waiting:
            path = waiting.popleft()
            parts = urlsplit(path)
            rule, values = routes.match(unquote(parts.path), "GET", return_rule=True)
            kind = rule.endpoint, values.get("section"), frozenset(parse_qs(parts.query))
            kinds[kind] += 1
            if path not in starts and kinds[kind] > (1 if parts.query else _OF_EACH_KIND):
                continue
            reached.add(rule.endpoint)
            began, answer = time.perf_counter(), self.get(path)
            if answer.headers["Content-Type"].startswith("text/html"):
                self.slowest_first = max(self.slowest_first, 1000 * (time.perf_counter() - began))
                pages[path] = re.sub(r"<(?:[^>]*:)?(\w+)>", lambda part: part[1].upper(), rule.rule)
                if _BUSY in answer.text:
                    self._unfinished.add(path)
                fresh = [link for link in _links(path, answer.text) if link not in seen]
                seen.update(fresh)
                waiting += fresh
        if missed := self._endpoints() - reached - _UNLINKED:
            raise BenchError(f"no link led to {', '.join(sorted(missed))}.")
        return pages

    def _endpoints(self) -> set[str]:
        with self._app.app_context():
            return {
                rule.endpoint
                for rule in self._app.url_map.iter_rules()
                if "GET" in (rule.methods or ())
                and (need := guard.need_of(rule.endpoint))
                and need.to_read
            }


def _links(path: str, page: str) -> list[str]:
    links = re.findall(r'<a [^>]*?href="([/?][^"]*)"', page)
    if 'type="search"' in page and "?" not in path:
        links.append("?q=1")  # which very much matches
    return list(dict.fromkeys(urldefrag(urljoin(path, html.unescape(each))).url for each in links))
