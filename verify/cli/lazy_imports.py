"""Makes the imports within known packages lazy, for the duration of a command.

`sys.set_lazy_imports("all")` with a filter would also make the explicit `lazy import`s of other packages eager.
"""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

# Other packages stay eager: a Gymnasium plug-in, for example, registers its environments as a side effect of an import.
_LAZY_LIBRARIES = sys.stdlib_module_names | {"jinja2", "latex2mathml", "rich", "scipy"}
# Packages whose `__init__` uses `import *`, which is never lazy. The sparse kernels need none of the first's exports,
# and the LU factorisation needs only those of one submodule of the second.
_DEFERRED_PACKAGES = frozendict({"scipy.sparse": (), "scipy.sparse.linalg": ("_dsolve",)})


class _AllModules:
    def __contains__(self, name: object) -> bool:
        return True


class _LazyImportLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__lazy_modules__"] = _AllModules()
        super().exec_module(module)


class _DeferredPackageLoader(_LazyImportLoader):
    """Runs the package's `__init__` at the first access to an attribute that no listed submodule exports."""

    def exec_module(self, package: ModuleType) -> None:
        def get_attribute(name: str) -> object:
            for submodule_name in _DEFERRED_PACKAGES[self.name]:
                with suppress(ModuleNotFoundError):  # it is private, so a release of SciPy may rename it
                    if name in (submodule := import_module(f"{self.name}.{submodule_name}")).__all__:
                        return getattr(submodule, name)
            del package.__getattr__
            _LazyImportLoader.exec_module(self, package)
            return getattr(package, name)

        vars(package)["__getattr__"] = get_attribute


@dataclass(eq=False)
class _LazyImportFinder:
    packages: Collection[str]

    def find_spec(self, name: str, path: Sequence[str] | None, _target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.partition(".")[0] in self.packages else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            loader_class = _DeferredPackageLoader if name in _DEFERRED_PACKAGES else _LazyImportLoader
            spec.loader = loader_class(name, spec.loader.path)
        return spec


@contextmanager
def defer_library_imports(*, for_claims: bool = False) -> Iterator[None]:
    """Importing `scipy.sparse` eagerly loads all of NumPy's subpackages, which takes longer than a small model.

    With `for_claims`, two more packages stay eager: this one, so that the engines are imported before the workers fork,
    and NumPy, whose `__dict__` a claim file's libraries may read.
    """
    finder = _LazyImportFinder(_LAZY_LIBRARIES if for_claims else _LAZY_LIBRARIES | {"numpy", "verify"})
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
