from typer.testing import CliRunner

from stream_eval.cli.app import app
from tests.support.agent import AgentRun, send_runs


def test_delete_erases_what_it_names_and_refuses_an_empty_id(embedded):
    server, kept = embedded.start(), AgentRun()
    server.export(kept.request())
    (single,) = send_runs(server, 1)
    send_runs(server, 2, session_id="chat/1?x")
    server.covered(4)

    def delete(*flags):
        result = CliRunner().invoke(app, ["delete", *flags, "--url", server.url])
        return result.exit_code, result.stdout

    assert delete("--trace", "") == delete("--session", "") == (2, "")
    assert delete("--trace", single.trace_id) == (0, "Traces deleted: 1\n")
    assert delete("--session", "chat/1?x") == (0, "Traces deleted: 2\n")
    assert [run["trace_id"] for run in server.get("/traces")["traces"]] == [kept.trace_id]
