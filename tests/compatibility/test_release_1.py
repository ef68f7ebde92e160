"""What was written against the first release must keep working."""

import json
from pathlib import Path

from saiten.metrics import registry, score
from support.releases import assert_holds, assert_interface_exists

RELEASE = Path(__file__).parent / "release-1"
INTERFACE = json.loads((RELEASE / "interface.json").read_text())
MACRO = [f"{name}:average=macro,as={name}" for name in ("precision", "recall", "f1")]
UPGRADE_STEPS = {
    'of_scores, preset="classification"': f'["accuracy", *{MACRO}, "mcc", *of_scores]',
}
"""The changelog's steps, as replacements in the program: two classes need `average=macro`."""


def test_its_program_and_plugins_print_what_they_did(monkeypatch, capsys):
    monkeypatch.syspath_prepend(RELEASE)
    program = (RELEASE / "program.py").read_text()
    for old, upgraded in UPGRADE_STEPS.items():
        program = program.replace(old, upgraded)
    exec(program, {"__name__": "__main__", "__file__": str(RELEASE / "program.py")})
    assert_holds(
        json.loads((RELEASE / "printed.json").read_text()), json.loads(capsys.readouterr().out)
    )


def test_its_plugin_keeps_a_name_that_a_built_in_metric_has_since_taken(monkeypatch, tmp_path):
    (tmp_path / "own-1.dist-info").mkdir()
    (tmp_path / "own-1.dist-info" / "METADATA").write_text("Name: own\nVersion: 1")
    points = "[saiten.metrics]\nwape = own_metric:WeightedPercentageError"
    (tmp_path / "own-1.dist-info" / "entry_points.txt").write_text(points)
    assert registry.find("wape").__module__.startswith("saiten.")
    for folder in (RELEASE, tmp_path):
        monkeypatch.syspath_prepend(folder)
    assert registry.find("wape").__module__ == "own_metric"
    assert score({"target": [10], "prediction": [11]}, "wape").scores["value"][0] == 0.1


def test_its_names_flags_keys_and_options_exist():
    assert_interface_exists(INTERFACE)
