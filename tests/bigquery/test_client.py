"""The real client, with anonymous credentials, against a fake BigQuery on loopback."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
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
        self.server.paths.append(self.path)
        if self.server.outages:
            self.server.outages -= 1
            return self.answer(
                {"error": {"code": 503, "errors": [{"reason": "backendError"}]}}, 503
            )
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
        fake.paths, fake.outages = [], 0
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


def test_an_upload_has_types_and_names_that_bigquery_loads(server, client, tmp_path):
    (tmp_path / "t.csv").write_text("Sepal.Length,n,kind\n1.5,NA,a\n2,3,b\n")
    rf_sql.bigquery.upload(tmp_path / "t.csv", "d.t", client=client)
    sent = pq.read_table(io.BytesIO(server.file)).to_pydict()
    assert sent == {"Sepal_Length": [1.5, 2.0], "n": [None, 3], "kind": ["a", "b"]}
    table = pa.table({"at": pa.array([1000], pa.timestamp("ns")), "tags": [["a"]]})
    rf_sql.bigquery.upload(table, "d.t", client=client)
    assert pq.read_table(io.BytesIO(server.file))["at"].type.unit == "us"
    assert server.jobs[-1]["configuration"]["load"]["parquetOptions"]["enableListInference"]


def test_a_dry_run_says_what_it_left_unchecked(client, notices):
    rf_sql.bigquery.run("CREATE MODEL d.m AS SELECT 1; SELECT 2", client=client, dry_run=True)
    said = notices()
    assert "1 later statement(s) were neither checked" in said
    assert "no estimate" in said


def test_a_result_goes_to_its_destination_and_few_rows_come_back(server, client):
    rf_sql.bigquery.run(
        "SELECT @n", client=client, parameters={"n": 42}, destination="d.out", max_rows=7
    )
    query = server.jobs[0]["configuration"]["query"]
    assert (query["destinationTable"]["tableId"], query["writeDisposition"]) == (
        "out",
        "WRITE_EMPTY",
    )
    assert query["queryParameters"][0]["parameterValue"] == {"value": "42"}
    assert "maxResults=7" in server.paths[-1]


def test_a_job_outlasts_an_outage_and_can_be_returned_to(server, client):
    server.outages = 1
    first = rf_sql.bigquery.run("SELECT 42", client=client)
    (job,) = server.jobs
    assert rf_sql.bigquery.run(client=client, job_id=job["jobReference"]["jobId"]).equals(first)
    assert (len(server.jobs), server.outages) == (1, 0)
