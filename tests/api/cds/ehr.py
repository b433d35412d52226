"""An EHR on loopback: its hook calls, and a FHIR server that can page, stall and fail."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests.builders import at
from tests.fhir.resources import CRRT, bundle, creatinines, patient, procedure

SERVICE = "/cds-services/renalcast-dialysis"
TOKEN = "ehr-access-token-7f3a"
ON_CRRT = creatinines([3.6, 4.3, 5.0, 3.6, 2.7, 2.1, 1.8])
RUNNING_CRRT = procedure(CRRT, -47)
MISSING = object()


def call(hook="patient-view", *, context=(), server=None, **prefetch):
    """By default a patient on CRRT, with everything prefetched."""
    usual = {"patient": patient(), "labs": bundle(*ON_CRRT), "dialysis": bundle(RUNNING_CRRT)}
    prefetch = usual | dict.fromkeys(("urine", "weight", "conditions")) | prefetch
    body = {
        "hook": hook,
        "hookInstance": "0b6f1c9e-54a2-4c0b-8a53-6c1d0e9f7a21",
        "context": {"userId": "Practitioner/1", "patientId": "a17", **dict(context)},
        "extension": {"as_of": at(0), "com.example.vendor": {"version": 1}},
        "prefetch": {key: value for key, value in prefetch.items() if value is not MISSING},
    }
    if server:
        grant = {"access_token": TOKEN, "token_type": "Bearer", "expires_in": 300}
        body |= {"fhirServer": server, "fhirAuthorization": grant}
    return body


class FhirServer(ThreadingHTTPServer):
    """`replies` maps a part of a URL to a (status, body, headers), or to "stall"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/fhir"
        self.released = threading.Event()
        self.reset()

    def reset(self):
        self.resources = [patient(), *ON_CRRT, RUNNING_CRRT]
        self.replies, self.seen, self.page_size = {}, [], 3

    def search(self, target):
        url = urlsplit(target)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        if url.path == "/fhir/Patient/a17":
            return self.resources[0]
        matches = [
            each
            for each in self.resources
            if url.path == f"/fhir/{each['resourceType']}"
            and each["subject"]["reference"] == f"Patient/{query['patient']}"
            and ("code" not in query or _token(each) in query["code"].split(","))
        ]
        first = int(query.get("offset", 0))
        last = first + self.page_size
        page = bundle(*matches[first:last], type="searchset", total=len(matches))
        if last < len(matches):
            following = f"{self.url}{target[5:].partition('&offset')[0]}&offset={last}"
            page["link"] = [{"relation": "next", "url": following}]
        return page


def _token(resource):
    return "{system}|{code}".format_map(resource["code"]["coding"][0])


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.seen.append((self.path, self.headers))
        reply = next((reply for part, reply in server.replies.items() if part in self.path), None)
        if reply == "stall":
            server.released.wait(30)
            return
        status, body, headers = reply or (200, server.search(self.path), {"Set-Cookie": "s=1"})
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def fhir_server():
    with FhirServer() as server:
        server.handle_error = lambda *_: None  # The service hangs up on what it no longer needs.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()
