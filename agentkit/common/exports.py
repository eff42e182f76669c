"""Lets a package import each of its public names on first use, so that starting stays quick."""

import sys
from importlib import import_module


def export_lazily(package: str, modules: dict[str, str]) -> None:
    """Give the package an attribute for each name, from the module within it that is given."""
    namespace = vars(sys.modules[package])

    def load(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    namespace.update(
        __all__=list(modules), __getattr__=load, __dir__=lambda: sorted({*namespace, *modules})
    )
