import pytest
from click.testing import CliRunner

from trustveil.cli.commands import histories
from trustveil.cli.main import trustveil


def test_help_puts_the_main_jobs_first_and_repeats_no_heading():
    page = CliRunner().invoke(trustveil, ["--help"]).stdout
    _, _, commands = page.partition("\nOptions:")
    headings = [line for line in commands.splitlines() if line.endswith(":") and line[0] != " "]
    assert headings[:2] == ["Recommendations:", "Tables:"]
    assert len(set(headings)) == len(headings)
    assert "..." not in commands


@pytest.mark.parametrize("options", [[], ["--events"]])
def test_an_interrupted_import_does_not_claim_to_have_been_aborted(monkeypatch, tmp_path, options):
    class Interrupted:
        def import_ratings(self, *arguments, **named):
            raise KeyboardInterrupt

        import_events = import_ratings

    monkeypatch.setattr(histories, "connected", Interrupted)
    (file := tmp_path / "ratings.csv").write_text("user,item,rating\nann,film-1,4\n")
    result = CliRunner().invoke(trustveil, ["import", str(file), *options])
    assert result.exit_code == 130
    assert "Aborted" not in result.stderr
    assert "again" in result.stderr
