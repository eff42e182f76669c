"""Fetching a benchmark's tables from the hub, and its PDFs from their publishers' sites."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path, PureWindowsPath

import httpx
import platformdirs

from agentkit.common.files import replacing
from agentkit.common.retrying import with_retries
from agentkit.errors import SourceError
from agentkit.evaluation.datasets.tables import PUBLISHED

CONNECTIONS = 4
MAX_BYTES = 2**30
# Readers accept this much before a PDF's signature.
_PREAMBLE = 1024


def cache_folder(name: str) -> Path:
    return platformdirs.user_cache_path("agentkit") / "benchmarks" / name


def download_tables(repository: str) -> Path:
    """The folder of a Hugging Face data set's tables, fetched once and resumably."""
    from huggingface_hub import snapshot_download

    patterns = [f"*{suffix}" for suffix in PUBLISHED]
    try:
        return Path(snapshot_download(repository, repo_type="dataset", allow_patterns=patterns))
    except OSError as error:
        raise SourceError(
            f"The data set {repository} cannot be downloaded ({type(error).__name__}). If it is "
            "gated, accept its terms on huggingface.co and run `hf auth login`. Otherwise give the "
            "path of a local copy, or try the command with --demo."
        ) from error


def fetch_pdfs(links: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Fetch each named file that the folder lacks, and return the failures with their reasons.

    A file gets its name only when whole, so an interrupted call is resumed by calling again.
    """
    with (
        httpx.Client(follow_redirects=True, timeout=60) as client,
        ThreadPoolExecutor(CONNECTIONS) as pool,
    ):

        def fetch(name: str) -> str | None:
            # Windows's rules are the stricter: both slashes, and drive letters.
            if PureWindowsPath(name).name != name or name == "..":
                return "its name is not a plain file name"
            try:
                if not (folder / name).exists():
                    download = partial(_download, client, links[name], folder / name)
                    with_retries(download, _is_temporary, attempts=3)
            except httpx.HTTPStatusError as error:
                return f"the server answered {error.response.status_code}"
            except (httpx.HTTPError, httpx.InvalidURL, SourceError) as error:
                return str(error) or type(error).__name__
            return None

        outcomes = zip(links, pool.map(fetch, links), strict=True)
        return {name: reason for name, reason in outcomes if reason}


def _is_temporary(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code == 429 or error.response.is_server_error
    return isinstance(
        error, httpx.TimeoutException | httpx.NetworkError | httpx.RemoteProtocolError
    )


def _download(client: httpx.Client, url: str, path: Path) -> None:
    with client.stream("GET", url) as response, replacing(path) as file:
        response.raise_for_status()
        opening = b""
        for block in response.iter_bytes():
            opening += block[: _PREAMBLE - len(opening)]
            file.write(block)
            if file.tell() > MAX_BYTES:
                raise SourceError(f"it is larger than {MAX_BYTES:,} bytes")
        if b"%PDF-" not in opening:
            raise SourceError("the server sent something other than a PDF")
