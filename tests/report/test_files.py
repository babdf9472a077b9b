import csv
from pathlib import Path

from support import metrics_in

from mmmeta.report.collector import Collector
from mmmeta.report.report_files import write_report
from mmmeta.tasks import DETECTION
from mmmeta.utils.saving import Folder


def test_names_stay_text_and_no_table_outlives_its_scores():
    found = Collector(DETECTION)
    found.classes, found.per_class = ("=SUM(A1)", "a, b"), {"bbox AP": [0.5, float("nan")]}
    write_report(Folder(Path()), Path("first"), found, {"mAP": float("nan")}, {})
    assert metrics_in(".") == {"mAP": None}
    write_report(Folder(Path()), Path("second"), Collector(DETECTION), {"mAP": 1.0}, {})
    rows = list(csv.reader(Path("first/classes.csv").read_text().splitlines()))
    assert rows[1:] == [["'=SUM(A1)", "0.500"], ["a, b", ""]] and not Path("classes.csv").exists()
