"""An evaluation as one page that needs no server, script or other file."""

from pathlib import Path

import jinja2

from renalcast.errors import RenalcastError
from renalcast.evaluation import findings, tables
from renalcast.evaluation.evaluate import Run
from renalcast.web import STATIC_DIR
from renalcast.web.report import charts
from renalcast.web.report.examples import examples


class InvalidReport(RenalcastError):
    code = "invalid-report"


def check_report_path(path: Path) -> None:
    """Called first, so that a slip does not cost the whole evaluation."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InvalidReport("--report: give a file whose name ends in .html")
    if not path.parent.is_dir():
        raise InvalidReport(f"--report: there is no folder {path.parent}")


def report_html(run: Run, *, with_examples: bool = True) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).parent, STATIC_DIR]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    evaluation, subject = run.evaluation, run.subjects[-1]
    shown = []
    if with_examples:
        shown = examples(subject, run.scored[-1], evaluation.horizon_hours, evaluation.seed)
    return environment.get_template("document.html").render(
        evaluation=evaluation,
        training_data=[each.checkpoint.manifest.data for each in run.subjects],
        failed_cases=[each.checkpoint.failed_cases for each in run.subjects],
        tables=tables,
        findings=findings,
        charts=charts,
        examples=shown,
    )


def write_report(path: Path, run: Run, *, with_examples: bool = True) -> None:
    try:
        path.write_text(report_html(run, with_examples=with_examples), "utf-8")
    except OSError as error:
        raise InvalidReport(f"--report: cannot write {path}: {error.strerror}") from None
