"""The layout of docs/architecture.md."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import adv_anfis

SOURCE = Path(adv_anfis.__file__).parent
ROOT = Path(__file__).parent.parent
MODULES = {path.relative_to(SOURCE): path.read_text() for path in SOURCE.rglob("*.py")}
TOP_DOWN = ["experiment", "report", "rules", "training", "evaluation", "attacks", "accelerate", "models", "data"]
TOP_DOWN += ["results", "config", "support"]


def test_imports_go_downward():
    for path, text in MODULES.items():
        if len(path.parts) > 1:
            modules = [node.module for node in ast.walk(ast.parse(text)) if isinstance(node, ast.ImportFrom)]
            imported = {module.split(".")[1] for module in modules if module.startswith("adv_anfis")}
            assert imported <= set(TOP_DOWN[TOP_DOWN.index(path.parts[0]) :]), path


def test_only_the_commands_lie_beside_the_packages_and_one_file_knows_hydras_inside():
    assert {path.name for path in MODULES if len(path.parts) == 1} == {"__init__.py", "__main__.py", "cli.py"}
    assert [path.name for path, text in MODULES.items() if "hydra._internal" in text] == ["hydra_internals.py"]


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {".".join(["adv_anfis", *path.parent.parts]) for path in MODULES} | {"adv_anfis.conf"}


def test_settings_results_and_reports_load_no_torch():
    light = {"config", "results", "report", "support", "attacks", "models/heads", "models/backbones"}
    paths = [path for path in MODULES if path.parent.as_posix() in light and path.stem not in ("__init__", "layers")]
    names = [".".join(["adv_anfis", *path.with_suffix("").parts]) for path in paths]
    script = f"import sys\nfor name in {names}:\n __import__(name)\n assert 'torch' not in sys.modules, name"
    subprocess.run([sys.executable, "-c", script], check=True)
