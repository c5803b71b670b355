"""The command `list`."""

from rich import box
from rich.table import Column, Table

from study.settings.study_file.study import read_study, shipped
from study.support.display import Display


def print_shipped_studies(display: Display) -> None:
    columns = Column("Study", no_wrap=True), Column("Learners", justify="right"), "Question"
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for name, path in shipped().items():
        study = read_study(path)
        table.add_row(name, f"{'about ' if study.search else ''}{study.size:,}", study.question)
    display.console.print(table)
