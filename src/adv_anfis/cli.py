"""The commands. Everything heavy is imported late, so that help and mistakes are answered at once."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

lazy import yaml

from adv_anfis.support.errors import UserError, describe_error, suggest
lazy from adv_anfis.config.compose import Composer
lazy from adv_anfis.config.report import report_request
lazy from adv_anfis.experiment.explain import explain
lazy from adv_anfis.experiment.run import run
lazy from adv_anfis.experiment.status import status
lazy from adv_anfis.experiment.stored_run import expand
lazy from adv_anfis.report import write_report
lazy from adv_anfis.support.progress import log, show_messages

COMMANDS = ("run", "report", "status", "explain")
HELP = """\
commands:
  run       train, attack, store the outcomes and write the report
  report    regenerate tables, figures and the page from a results folder; any setting narrows it
  status    list done, running, failed and missing cells
  explain   write a page on the rules of a stored run

main settings:
  model=convnet|vgg|resnet18|timm        head=anfis|fc|anfis_plain|dcnfis|mlp
  dataset=mnist|fashion_mnist|cifar10|cifar100|sample|custom
  attack=paper|pgd|square|fgsm|apgd|strong|autoattack|rules|transfer|eot|transforms
  train=standard|augmented|adversarial|trades        train.epochs=10
  protocol=pixel|normalized    eps=[2/255,8/255]    eval.images=500    seed=0
  experiment=quickstart|paper|reference|rules|memberships|regularizers|defenses
  run=FOLDER    a stored run, as `status` lists it, in place of its settings
  launcher=joblib|slurm    device=auto    data_dir=data    results_dir=results/local
  report.compare=head.rules    report.baseline=20    report.dir=FOLDER

examples:
  python -m adv_anfis run experiment=quickstart
  python -m adv_anfis run model=resnet18 head=anfis dataset=cifar10
  python -m adv_anfis run -m head=fc,anfis seed=0,1,2
"""
INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See --help.")


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="python -m adv_anfis",
        description="Does a neuro-fuzzy (ANFIS) head make a CNN more robust to adversarial attack?",
        epilog=HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", help=", ".join(COMMANDS))
    parser.add_argument("settings", nargs="*", metavar="key=value", default=[])
    parser.add_argument("-m", "--multirun", action="store_true", help="run every combination of key=a,b,c")
    parser.add_argument("-cd", "--config-dir", type=Path, help="a folder of your own YAML files, laid out like conf/")
    parser.add_argument("--show", action="store_true", help="print the settings of each cell, and run nothing")
    arguments = parser.parse_intermixed_args(words or ["--help"])
    if arguments.command not in COMMANDS:
        raise UserError(f"There is no command '{arguments.command}'. {suggest(arguments.command, COMMANDS)}")
    return arguments


def _dispatch(arguments: argparse.Namespace) -> None:
    show_messages()
    composer, words = Composer(arguments.config_dir), arguments.settings
    if arguments.show:
        cells = expand(composer, words, arguments.multirun or arguments.command == "report")[0]
        log.info(yaml.safe_dump_all([cell.model_dump(mode="json", by_alias=True) for cell in cells], sort_keys=False))
    elif arguments.command == "run":
        run(composer, words, arguments.multirun)
    elif arguments.command == "status":
        log.info(status(composer.results_dir(words)))
    elif arguments.command == "report":
        request = report_request(composer, words)  # first, so that a mistake is answered before the imports
        log.info(f"Report: {write_report(*request)}")
    else:
        cells = expand(composer, words, arguments.multirun)[0]
        explain(cells)


def main(words: Sequence[str] | None = None) -> int:
    try:
        _dispatch(_parse(sys.argv[1:] if words is None else words))
    except (UserError, OSError) as error:
        print(f"Error: {describe_error(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print("Interrupted.", *interrupt.args, "The same command goes on from here.", file=sys.stderr)
        return INTERRUPTED
    return 0
