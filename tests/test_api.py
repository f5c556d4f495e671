"""Programs keep working: a released name, argument or flag may not change."""

import ast
import importlib
import inspect
import pkgutil

import pytest

import kseq
from tests import api

PUBLIC_PACKAGES = [
    package
    for module in pkgutil.iter_modules(kseq.__path__)
    if module.ispkg and hasattr(package := getattr(kseq, module.name), "__all__")
]


def test_each_public_name_has_its_listed_signature():
    lines = api.listed("kseq.")
    assert [api.described(line) for line in lines] == lines


def test_each_command_has_its_listed_arguments_and_flags():
    assert api.commands() == api.listed("kseq ")


@pytest.mark.parametrize("package", [kseq, *PUBLIC_PACKAGES])
def test_all_that_a_package_offers_is_listed(package):
    names = {api.name_in(line) for line in api.listed("kseq.")}
    public = [pkgutil.resolve_name(name) for name in names if name.rpartition(".")[0] not in names]
    assert [name for name in package.__all__ if getattr(package, name) not in public] == []


@pytest.mark.parametrize(
    "name",
    [
        "",
        "data",
        "data.series",
        "data.speech",
        "evaluation",
        "models",
        "runtime",
        "runtime.forecaster",
        "testing",
    ],
)
def test_editors_see_the_names_that_are_imported_on_first_use(name):
    package = importlib.import_module(f"kseq.{name}".rstrip("."))
    (block,) = [n for n in ast.parse(inspect.getsource(package)).body if isinstance(n, ast.If)]
    declared = {alias.name: line.module for line in block.body for alias in line.names}
    assert sorted(declared) == package.__all__
    for name, module in declared.items():
        assert getattr(package, name) is pkgutil.resolve_name(f"{module}:{name}")


def test_each_public_function_documents_its_arguments_and_its_result():
    lacking = []
    for name in (api.name_in(line) for line in api.listed("kseq.") if "(" in line):
        if not inspect.isroutine(function := pkgutil.resolve_name(name)):
            continue
        text, signature = inspect.getdoc(function) or "", inspect.signature(function)
        if signature.parameters.keys() - {"self"} and "Args:" not in text:
            lacking.append(f"Args of {name}")
        if signature.return_annotation is not None and "Returns:" not in text:
            lacking.append(f"Returns of {name}")
    assert lacking == []
