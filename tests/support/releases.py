"""What an earlier release's programs may rely on."""

from importlib import import_module

import pytest
import typer

from saiten.flows.cli.commands import app
from saiten.metrics import registry
from saiten.tasks.result import RUN_ID
from saiten.tasks.settings.run import Settings

# Intervals may become more honest, messages clearer, and a signature may gain a field.
_FREE = {"run_id", "ci_low", "ci_high", "ci_method", "warnings", "reason", "detectable", "work"}
_ABOUT_INTERVALS = {"no_interval", "narrow_interval"}


def assert_holds(then, now, path=""):
    """Everything that a result held then, it holds now."""
    if isinstance(then, dict):
        assert then.keys() - _ABOUT_INTERVALS <= now.keys(), path
        for key in then.keys() - _FREE - _ABOUT_INTERVALS:
            assert_holds(then[key], now[key], f"{path}/{key}")
    elif "/columns/" in path:
        assert set(then) <= set(now), path
    elif isinstance(then, list):
        for index, pair in enumerate(zip(then, now, strict=True)):
            assert_holds(*pair, f"{path}/{index}")
    elif path.endswith("/baseline") and RUN_ID.fullmatch(then):
        assert RUN_ID.fullmatch(now), path
    elif path.endswith("/signature"):
        assert set(then.split("|")) <= set(now.split("|")), path
    else:
        assert now == (pytest.approx(then, abs=1e-9) if isinstance(then, float) else then), path


def assert_interface_exists(interface):
    """Its exported names, flags, YAML keys and metrics' options."""
    for module, names in interface["exports"].items():
        assert all(getattr(import_module(module), name) for name in names)
    commands = typer.main.get_command(app).commands
    for command, flags in interface["flags"].items():
        known = {flag for p in commands[command].params for flag in (*p.opts, *p.secondary_opts)}
        assert set(flags) <= known
    for key in interface["keys"]:
        assert Settings.canonical({key: True})
    for metric, options in interface["options"].items():
        assert set(options) <= set(registry.find(metric).model_fields)
