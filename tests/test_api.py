"""Programs keep working: a released name, argument or flag may not change."""

import pkgutil

import pytest

import kseq
from tests import api

# The others also hand names to the rest of kseq.
PUBLIC_PACKAGES = [name for name in kseq._PACKAGES if name not in ("data", "pretrained")]


def test_each_public_name_has_its_listed_signature():
    lines = api.listed("kseq.")
    assert [api.described(line) for line in lines] == lines


def test_each_command_has_its_listed_arguments_and_flags():
    assert api.commands() == api.listed("kseq ")


@pytest.mark.parametrize("package", [kseq, *(getattr(kseq, name) for name in PUBLIC_PACKAGES)])
def test_all_that_a_package_offers_is_listed(package):
    names = {api.name_in(line) for line in api.listed("kseq.")}
    public = [pkgutil.resolve_name(name) for name in names if name.rpartition(".")[0] not in names]
    assert [name for name in package.__all__ if getattr(package, name) not in public] == []
