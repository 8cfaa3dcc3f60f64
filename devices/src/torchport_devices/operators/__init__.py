"""The host side of every operator: checks, shapes and loop bodies. Importing a module registers its operators."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f".{_module.name}", __name__)
