"""Make the site from pages whose links are written for the repository.

The README and the pages under `export/` join those of `docs/`. A source file that a page links to
becomes a page, and the API reference is made from `public-api.txt`.
"""

import itertools
import logging
import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parents[2]
LINK = re.compile(r"(?<=\]\()(?!\w+:|#)[^)#\s]+")
PICTURES = (".png", ".svg")

log = logging.getLogger("mkdocs.hooks.kseq")


def on_config(config: MkDocsConfig) -> None:
    config.nav[-1]["API reference"] = [{name: f"api/{name}.md"} for name in _public_names()]


def on_files(files: Files, config: MkDocsConfig) -> None:
    def add(uri: str, content: str | bytes, listed: bool = True) -> None:
        if old := files.get_file_from_path(uri):
            files.remove(old)
        inclusion = InclusionLevel.INCLUDED if listed else InclusionLevel.NOT_IN_NAV
        files.append(File.generated(config, uri, content=content, inclusion=inclusion))

    paths = ["README.md", *(f"docs/{file.src_uri}" for file in files.documentation_pages())]
    for path in paths:  # It grows by what the pages link to.
        file = ROOT / path
        if file.suffix in PICTURES:
            add(_uri(path), file.read_bytes())
            continue
        text = file.read_text(encoding="utf-8") if file.suffix == ".md" else _listing(path)
        if file.suffix == ".md" or file.is_dir():
            text, targets = _relinked(text, path)
            paths += [target for target in dict.fromkeys(targets) if target not in paths]
        add(_uri(path), text, listed=file.suffix == ".md")
    for package, names in _public_names().items():
        add(f"api/{package}.md", _reference(package, names))


def _uri(path: str) -> str:
    """The place in the site of a path in the repository."""
    if path.endswith((".md", *PICTURES)):
        return path.removeprefix("docs/").replace("README.md", "index.md")
    return f"source/{path}.md"


def _relinked(text: str, path: str) -> tuple[str, list[str]]:
    """The page with the site's links, and the paths to which they lead."""
    targets = []

    def relink(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), link[0]))
        if not (ROOT / target).exists():
            log.warning("%s links to %s, which does not exist.", path, link[0])
            return link[0]
        targets.append(target)
        return posixpath.relpath(_uri(target), posixpath.dirname(_uri(path)) or ".")

    parts = re.split(r"(^```.*?^```$)", text, flags=re.M | re.S)
    parts[::2] = [LINK.sub(relink, prose) for prose in parts[::2]]
    return "".join(parts), targets


def _listing(path: str) -> str:
    file, head = ROOT / path, f"---\nsearch:\n  exclude: true\n---\n# {path}\n\n"
    if file.is_dir():
        names = sorted(one.name for one in file.iterdir() if one.is_file())
        return head + "".join(f"- [{name}]({file.name}/{name})\n" for name in names)
    return f"{head}````{file.suffix[1:]}\n{file.read_text(encoding='utf-8')}````\n"


def _public_names() -> dict[str, dict[str, str]]:
    """For each package, each name with its signature."""
    packages: dict[str, dict[str, str]] = {}
    text = (ROOT / "docs/public-api.txt").read_text(encoding="utf-8")
    for name, signature in re.findall(r"^(kseq\.[\w.]+)(.*)", text, re.M):
        package = ".".join(list(itertools.takewhile(str.islower, name.split(".")[:-1]))[:2])
        packages.setdefault(package, {})[name] = signature
    return packages


def _reference(package: str, names: dict[str, str]) -> str:
    parts = [
        f"# {package}",
        "Only the names of this reference are public. Later releases keep them working.",
    ]
    for name, signature in names.items():
        owner, _, member = name.rpartition(".")
        is_member = owner in names
        title = member if is_member else name.removeprefix(f"{package}.")
        parts.append(f"{'###' if is_member else '##'} `{title}` {{#{name.replace('__', '')}}}")
        if signature:
            parts.append(f"```{{.python .signature}}\n{name}{signature}\n```")
        parts.append(f"::: {name}")
    return "\n\n".join(parts)
