"""The real client, with anonymous credentials, against a fake BigQuery on loopback."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow.parquet as pq
import pytest
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery
from samples import mixed

import rf_sql
from rf_sql import RfSqlError

SCHEMA = {"fields": [{"name": "answer", "type": "INTEGER"}]}


class FakeBigQuery(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if "upload" in self.path:
            self.server.file = body[body.index(b"PAR1") : body.rindex(b"PAR1") + 4]
            body = body[body.index(b"{") :].split(b"\r\n")[0]
        self.server.jobs.append(job := json.loads(body))
        if code := self.server.refusal:
            return self.answer(
                {
                    "error": {
                        "code": code,
                        "message": "the cause",
                        "errors": [{"reason": "x", "message": "the cause"}],
                    }
                },
                code,
            )
        return self.answer(
            job
            | {
                "status": {"state": "RUNNING"},
                "statistics": {"query": {"totalBytesProcessed": "12345"}},
            }
        )

    def do_GET(self):
        job = self.server.jobs[-1]
        if "/queries/" in self.path:
            rows = {"schema": SCHEMA, "totalRows": "1", "rows": [{"f": [{"v": "42"}]}]}
            return self.answer({"jobReference": job["jobReference"], "jobComplete": True} | rows)
        failure = self.server.failure and {
            "errorResult": self.server.failure,
            "errors": [self.server.failure],
        }
        return self.answer(job | {"status": {"state": "DONE"} | (failure or {})})

    def answer(self, content, code=200):
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), FakeBigQuery) as fake:
        fake.jobs, fake.refusal, fake.failure = [], None, None
        fake.url = f"http://127.0.0.1:{fake.server_port}"
        threading.Thread(target=fake.serve_forever, args=(0.01,), daemon=True).start()
        yield fake
        fake.shutdown()


@pytest.fixture
def client(server):
    return bigquery.Client(
        "test-project", AnonymousCredentials(), client_options={"api_endpoint": server.url}
    )


def test_a_query_returns_its_rows_and_carries_its_settings(server, client):
    result = rf_sql.bigquery.run(
        "SELECT 42", client=client, maximum_bytes_billed=10**8, location="EU"
    )
    (job,) = server.jobs
    assert result.to_pylist() == [{"answer": 42}]
    assert (
        job["configuration"]["query"]["maximumBytesBilled"],
        job["jobReference"]["location"],
    ) == ("100000000", "EU")


def test_a_dry_run_gives_the_estimate(server, client):
    assert rf_sql.bigquery.run("SELECT 42", client=client, dry_run=True) == 12345
    assert server.jobs[0]["configuration"]["dryRun"]


@pytest.mark.parametrize(
    ("code", "words"), [(400, "rejected"), (403, "permissions"), (404, "location")]
)
def test_a_refusal_is_put_in_plain_words(server, client, code, words):
    server.refusal = code
    with pytest.raises(RfSqlError, match=words) as raised:
        rf_sql.bigquery.run("SELECT 42", client=client)
    assert "the cause" in str(raised.value)


@pytest.mark.parametrize("reason", ["invalidQuery", "backendError", "jobInternalError"])
def test_a_failed_job_is_never_submitted_again(server, client, reason):
    server.failure = {"reason": reason, "message": "training broke"}
    with pytest.raises(RfSqlError, match="training broke"):
        rf_sql.bigquery.run("CREATE MODEL m", client=client)
    assert len(server.jobs) == 1


def test_tables_and_nodes_are_uploaded_without_overwriting(server, client, binary):
    rf_sql.bigquery.upload(mixed(), "d.t", client=client)
    assert pq.read_table(io.BytesIO(server.file)).equals(mixed())
    rf_sql.bigquery.upload(binary, "d.nodes", client=client, replace=True)
    assert len(pq.read_table(io.BytesIO(server.file))) == binary.forest.n_nodes
    assert [job["configuration"]["load"]["writeDisposition"] for job in server.jobs] == [
        "WRITE_EMPTY",
        "WRITE_TRUNCATE",
    ]


def test_the_commands_reach_the_service(server, run, tmp_path, binary):
    (tmp_path / "q.sql").write_text("SELECT 42")
    binary.save("m.forest")
    service = ("--project", "test-project", "--endpoint", server.url)
    assert "42" in run("bigquery", "run", "q.sql", *service).stdout
    assert "12,345 bytes" in run("bigquery", "run", "q.sql", "--dry-run", *service).stdout
    assert (
        "Loaded"
        in run("bigquery", "upload", "m.forest", "--nodes", "--table", "d.n", *service).stderr
    )
