"""Says what a name may mean, through imports, re-exports and inheritance. In doubt, it means all of them."""

import posixpath
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from agentsensors._impact.mentions import Dotted, Import
from agentsensors._impact.units import Unit


class Meaning(NamedTuple):
    """The units that a dotted name passes through or ends at, and the attributes that are left over."""

    units: list[Unit]
    attributes: Dotted


class Scopes:
    """The names of one snapshot of a project.

    Attributes:
        modules: By file. A folder that lacks an `__init__.py` has an empty one here.
    """

    def __init__(self, modules: Mapping[str, Unit], root_name: str) -> None:
        self.modules = dict(modules)
        self._real = frozenset(modules)
        for file in sorted({f"{folder}__init__.py" for path in modules for folder in folders_above(path)}):
            self.modules.setdefault(file, Unit("module", file, ""))
        self._importable: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for file in sorted(self.modules):
            stem = f"/{file}".removesuffix(".py").removesuffix("/__init__")
            self._importable[root_name + stem.replace("/", ".")].append(("", file))
            for base in folders_above(file):
                self._importable[stem[len(base) + 1 :].replace("/", ".")].append((base, file))
        # Caches that end with the snapshot.
        self._find = cache(self._find_module)
        self.member = cache(self._member)
        self.lineage = cache(self._lineage)

    def find(self, name: str, importer: str) -> list[Unit]:
        """The modules that an absolute or relative name may mean in a file."""
        return self._find(name, posixpath.dirname(importer))

    def run_by(self, imported: Import, importer: str) -> list[Unit]:
        """The modules that an import statement runs, apart from the packages above them."""
        inner = self.find(_joined(*imported), importer) if imported.name else []
        return self.find(imported.module, importer) + inner

    def resolve(self, name: Dotted, scope: Unit) -> Meaning:
        """What a dotted name may mean in a unit's code."""
        local = scope.code.bindings.get(name[0], ()) if scope.parent else ()
        units = [unit for one in sorted(local) for unit in self._imported(one, scope.file)]
        return self.follow(units + self.member(self.modules[scope.file], name[0], False), name[1:])

    def follow(self, units: list[Unit], attributes: Dotted) -> Meaning:
        """Take attributes for as long as they are those of modules."""
        passed: list[Unit] = []
        left: Dotted = ()
        while attributes and any(unit.kind == "module" for unit in units):
            passed += (others := [unit for unit in units if unit.kind != "module"])
            left = left or (attributes if others else ())
            modules = [unit for unit in units if unit.kind == "module"]
            units = [found for module in modules for found in self.member(module, attributes[0], True)]
            attributes = attributes[1:]
        return Meaning(passed + units, left or attributes)

    def origin(self, name: Dotted, scope: Unit) -> str:
        """The full name of something from outside the project, as far as the file's imports tell."""
        imports = scope.code.bindings.get(name[0]) or self.modules[scope.file].code.bindings.get(name[0])
        return ".".join(filter(None, [*min(imports), *name[1:]] if imports else name))

    def foreign_bases(self, cls: Unit) -> list[str]:
        """The origins of what a class inherits from, where that is no class of the project."""
        return [
            self.origin(base, one)
            for one in self.lineage(cls)
            for base in one.bases
            if base != ("object",) and not any(unit.kind == "class" for unit in self.resolve(base, one).units)
        ]

    def names_in(self, module: Unit) -> list[str]:
        """All that a module defines or imports."""
        sources = [module]
        for source in sources:
            sources += [one for one in self._starred(source) if one not in sources]
        return sorted({name for one in sources for name in (*one.members, *one.code.bindings)} - {"*"})

    def _member(self, module: Unit, name: str, is_from_outside: bool) -> list[Unit]:
        found: list[Unit] = []
        pending = [(module, name, is_from_outside)]
        for source, wanted, is_attribute in pending:  # grows as it goes, and so ends at an import cycle
            onward = [(one, wanted, False) for one in self._starred(source)]
            for imported in sorted(source.code.bindings.get(wanted, ())):
                if imported.name:
                    onward += [(one, imported.name, True) for one in self.find(imported.module, source.file)]
                found += self.find(_joined(*imported), source.file)
            pending += [one for one in onward if one not in pending]
            if wanted in source.members:
                found.append(source.members[wanted])
            elif is_attribute and "__getattr__" in source.members and wanted not in source.code.bindings:
                found += [source.members["__getattr__"], *self._lazy(source, wanted)]
            if is_attribute and source.file.endswith("__init__.py"):
                found += self.find(f".{wanted}", source.file)
        return list(dict.fromkeys(found))

    def _lazy(self, module: Unit, name: str) -> list[Unit]:
        """What a module's `__getattr__` may give: whatever has that name in its package."""
        folder = module.file[: module.file.rfind("/") + 1]
        return [
            one.members[name]
            for file, one in self.modules.items()
            if name in one.members and file.startswith(folder)
        ]

    def _imported(self, imported: Import, importer: str) -> list[Unit]:
        modules = self.find(imported.module, importer) if imported.name else []
        members = [unit for module in modules for unit in self.member(module, imported.name, True)]
        return members + self.find(_joined(*imported), importer)

    def _starred(self, module: Unit) -> Iterable[Unit]:
        stars = sorted(module.code.bindings.get("*", ()))
        return [found for one in stars for found in self.find(one.module, module.file)]

    def _lineage(self, cls: Unit) -> list[Unit]:
        """A class, then its bases in the project."""
        classes = [cls]
        for one in classes:
            bases = [unit for base in one.bases for unit in self.resolve(base, one).units]
            classes += [base for base in dict.fromkeys(bases) if base.kind == "class" and base not in classes]
        return classes

    def _find_module(self, name: str, folder: str) -> list[Unit]:
        if dots := len(name) - len(name.lstrip(".")):
            stem = posixpath.normpath(posixpath.join(folder, *[".."] * (dots - 1), *name[dots:].split(".")))
            files = [posixpath.normpath(f"{stem}/__init__.py"), f"{stem}.py"]
            return [self.modules[file] for file in files if file in self.modules]
        places = self._importable.get(name, [])
        if name.partition(".")[0] in sys.stdlib_module_names:  # which only a file beside the importer hides
            places = [
                (base, file) for base, file in places if base.rstrip("/") == folder and file in self._real
            ]
            places = [(base, file) for base, file in places if f"{base}__init__.py" not in self._real]
        # A package's folder is on the path only through a test's own doing, so that comes last.
        usual = [(base, file) for base, file in places if not base or f"{base}__init__.py" not in self._real]
        places = usual or [(base, file) for base, file in places if f"{folder}/".startswith(base)]
        # Two services may each have a package of one name, and a file means its own service's. A namespace
        # package is all of its folders.
        near = {
            file: len(posixpath.commonpath([base, folder])) for base, file in places if file in self._real
        }
        nearest = [file for file in near if near[file] == max(near.values())]
        return [self.modules[file] for file in nearest or [file for _, file in places]]


def folders_above(file: str) -> list[str]:
    """From the root down, each ready to be put before a name: "", "a/", "a/b/"."""
    return ["", *(file[: index + 1] for index, character in enumerate(file) if character == "/")]


def _joined(module: str, name: str) -> str:
    return f"{module}.{name}" if name and not module.endswith(".") else module + name
