"""A reader for checkpoints in Hugging Face's layout, from a folder or from the hub."""

import json
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import huggingface_hub
import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
import numpy as np
import safetensors.numpy
from huggingface_hub import errors

from kseq.data.files import PathLike

_BIN = "pytorch_model.bin"
# These are copies of a tied table, sinusoids, and a bias that the first T5 stores but never uses.
_REDUNDANT_WEIGHTS = re.compile(
    r"shared|embed_tokens|lm_head|proj_out|embed_positions|EncDecAttention\.relative"
)


class Checkpoint:
    """A checkpoint's config, files and weights, which are read on demand.

    Anything missing or damaged raises an error of one line. No code from the checkpoint is run.
    """

    def __init__(self, name_or_folder: PathLike, revision: str | None = None) -> None:
        self.name, self.revision = str(name_or_folder), revision
        self.folder = Path(name_or_folder).expanduser()
        if self.folder.is_file():
            raise ValueError(f"{self.name} is a file. Give the folder that holds config.json.")
        if self.folder.is_dir() and revision is not None:
            raise ValueError(f"{self.name} is a folder, which has no revisions. Leave that out.")
        if not self.folder.is_dir() and huggingface_hub.is_offline_mode():
            self.folder = self._cached_snapshot()
        if not self.find("config.json"):
            raise ValueError(f"{self.name} has no config.json. Check the name or the folder.")
        self.config: dict[str, Any] = self.json("config.json")
        self._read: set[str] = set()

    def setting(self, key: str) -> Any:
        """Returns a required value from config.json, or raises `ValueError` if it is missing."""
        if self.config.get(key) is None:
            raise ValueError(f"The config.json of {self.name} lacks {key}.")
        return self.config[key]

    def json(self, name: str, kind: type = dict) -> Any:
        """Returns the JSON value in the file `name`. Raises `ValueError` if missing or damaged."""
        content = self.file(name).read_bytes()
        try:
            return kind(json.loads(content))
        except (ValueError, TypeError) as error:
            raise ValueError(f"The {name} of {self.name} is damaged: {error}.") from error

    def file(self, name: str) -> Path:
        """Returns the path of a required file, or raises `ValueError` if it is missing."""
        if path := self.find(name):
            return path
        raise ValueError(f"{self.name} has no {name}. Copy it there from the original checkpoint.")

    def find(self, name: str) -> Path | None:
        """Returns the path of one of the checkpoint's files, or None if it has no such file."""
        if self.folder.is_dir():
            return self.folder / name if (self.folder / name).is_file() else None
        try:
            return Path(huggingface_hub.hf_hub_download(self.name, name, revision=self.revision))
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.RevisionNotFoundError as error:
            raise ValueError(
                f"{self.name} has no revision {self.revision}. Give a branch, a tag or a commit."
            ) from error
        except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
            raise ValueError(
                f"{self.name} is neither a folder nor a model that you may read on the hub."
            ) from error
        except Exception as error:  # The client also passes on its network library's errors.
            response = getattr(error.__cause__, "response", None)
            if response is not None and response.status_code == 404:  # A mirror lacks the file.
                return None
            if self._cached(name) is huggingface_hub._CACHED_NO_EXIST:  # The hub lacked it before.
                return None
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise ConnectionError(
                f"{self.name} is not a folder, and the hub did not deliver its {name} ({cause}). "
                "Check the name and the connection, or download it and give its folder. "
                "With HF_HUB_OFFLINE=1, only the cache is read."
            ) from error

    def _cached(self, name: str) -> object:
        """Returns the cached path of a file, the hub's marker for a missing file, or None."""
        return huggingface_hub.try_to_load_from_cache(self.name, name, revision=self.revision)

    def _cached_snapshot(self) -> Path:
        """Returns the cache's folder for this revision, which is then read as any other folder."""
        try:
            config = self._cached("config.json")
        except errors.HFValidationError:  # It is not a valid hub name, so it is a mistyped folder.
            config = None
        if not isinstance(config, str):
            raise ValueError(
                f"{self.name} is not a folder, and its revision {self.revision or 'main'} is not "
                "in the hub's cache. Check the name, or import it once without HF_HUB_OFFLINE."
            )
        return Path(config).parent

    def weight(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        """Returns a weight as float32, and marks it as read.

        Raises:
            ValueError: If the weight is missing, or does not have this `shape`.
        """
        if name not in self.weights:
            raise ValueError(f"{self.name} lacks the weight {name}, so it is not a whole model.")
        if (actual := self.weights[name].shape) != shape:
            raise ValueError(
                f"In {self.name}, {name} has the shape {actual}, but config.json implies {shape}."
            )
        self._read.add(name)
        return self.weights[name].astype("float32", copy=False)

    def ignore_weights(self, pattern: str) -> None:
        """Marks the weights whose names match a regular expression as not needed."""
        self._read.update(filter(re.compile(pattern).search, self.weights))

    def refuse_unread_weights(self) -> None:
        """Raises `ValueError` if a weight was never read, unless it is known to be redundant."""
        for name in sorted(self.weights.keys() - self._read):
            if not _REDUNDANT_WEIGHTS.search(name):
                raise ValueError(
                    f"{self.name} has the weight {name}, for which its config.json has no place."
                )

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        """All the weights by name, from safetensors or else PyTorch files, which may be sharded."""
        for name, read in (("model.safetensors", safetensors.numpy.load_file), (_BIN, _read_bin)):
            if self.find(name):
                shards = {name}
            elif self.find(f"{name}.index.json"):
                shards = set(self.json(f"{name}.index.json").get("weight_map", {}).values())
            else:
                continue
            paths = [self.file(shard) for shard in sorted(shards)]
            try:
                arrays = {key: array for path in paths for key, array in read(path).items()}
                return {_current_name(key): array for key, array in arrays.items()}
            except ImportError as error:
                raise ValueError(
                    f"{self.name} has only {_BIN}, which needs PyTorch to read: pip install torch."
                ) from error
            except (MemoryError, PermissionError):
                raise
            except Exception as error:  # A damaged pickle can raise an error of any type.
                raise ValueError(
                    f"The weights of {self.name} are cut short or damaged. Fetch them again."
                ) from error
        raise ValueError(f"{self.name} has no weights: neither model.safetensors nor {_BIN}.")


def _current_name(name: str) -> str:
    """Returns the name that `transformers` gives a weight. The first BERTs have older ones."""
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


def _read_bin(path: Path) -> dict[str, np.ndarray]:
    """Reads a PyTorch weights file as float32 arrays, without running code from it."""
    import torch

    tensors = torch.load(path, map_location="cpu", weights_only=True)
    return {name: tensor.detach().float().numpy() for name, tensor in tensors.items()}
