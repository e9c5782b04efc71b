"""The parts of Hydra that have no public interface."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import setup_globals
from hydra.types import HydraContext
from hydra.version import setbase
from omegaconf import DictConfig
lazy from hydra._internal.callbacks import Callbacks
lazy from hydra.core.plugins import Plugins
lazy from hydra.plugins.launcher import Launcher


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
