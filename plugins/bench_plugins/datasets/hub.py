"""Datasets from the Hugging Face Hub."""

import glob
from pathlib import Path
from typing import ClassVar

from pydantic import field_validator

from benchmark.api.datasets import FileDataset
from benchmark.errors import DataError, describe


class Hub(FileDataset):
    """hf:<owner>/<name>: a dataset on the Hugging Face Hub, in any layout that bench reads."""

    argument: ClassVar[str | None] = "repository"

    repository: str = ""
    revision: str | None = None
    """A branch, tag or commit."""

    folder: str = ""
    """The only folder to download and read, where a repository holds several configurations."""

    model_config = {"validate_default": True}  # noqa: RUF012

    @field_validator("repository")
    @classmethod
    def _owner_and_name(cls, repository: str) -> str:
        if len([part for part in repository.split("/") if part]) != 2 or repository.count("/") != 1:
            raise ValueError("write the dataset as hf:<owner>/<name>")
        return repository

    def samples(self) -> Path:
        from huggingface_hub import snapshot_download

        try:
            snapshot = snapshot_download(
                self.repository,
                repo_type="dataset",
                revision=self.revision,
                allow_patterns=f"{glob.escape(self.folder.strip('/'))}/*" if self.folder else None,
            )
        except Exception as error:  # the client's errors have no common base
            raise DataError(
                f"Cannot get hf:{self.repository} from the Hub. Check the name and your connection, and run "
                f"`hf auth login` if it is private or gated. {describe(error)}"
            ) from error
        return Path(snapshot) / self.folder.strip("/")
