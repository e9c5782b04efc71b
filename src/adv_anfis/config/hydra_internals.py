"""The parts of Hydra that have no public interface."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, setup_globals
from hydra.types import HydraContext
from hydra.version import setbase
from omegaconf import DictConfig
lazy import submitit
lazy from hydra._internal.callbacks import Callbacks
lazy from hydra.core.plugins import Plugins
lazy from hydra.plugins.launcher import Launcher
lazy from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf  # type: ignore[import-untyped]


def config_loader(config_dir: Path | None) -> ConfigLoader:
    setbase("1.3")
    setup_globals()
    search_path = create_config_search_path("pkg://adv_anfis.conf")
    if config_dir is not None:
        # First, so that a file named like a built-in one replaces it.
        search_path.prepend("user", f"file://{config_dir.resolve()}")
    return ConfigLoaderImpl(search_path)


def hydra_launcher(loader: ConfigLoader, config: DictConfig, task: Callable[[DictConfig], Any]) -> Launcher:
    HydraConfig.instance().set_config(config)
    return Plugins.instance().instantiate_launcher(HydraContext(loader, Callbacks(config)), task, config)


def submit_to_slurm(launcher: Any, overrides: list[list[str]]) -> list[submitit.Job[JobReturn]]:
    """The first half of the submitit launcher's `launch`, which keeps the jobs to itself and raises if one dies."""
    settings, general = dict(launcher.params), {field.name for field in fields(BaseQueueConf)}
    folder, timeouts = settings.pop("submitit_folder"), settings.pop("max_num_timeout")
    executor = submitit.AutoExecutor(folder, cluster="slurm", slurm_max_num_timeout=timeouts)
    executor.update_parameters(**{key if key in general else f"slurm_{key}": value for key, value in settings.items()})
    state = Singleton.get_state()
    calls = [(words, "hydra.sweep.dir", number, str(number), state) for number, words in enumerate(overrides)]
    return executor.map_array(launcher, *zip(*calls, strict=True))
