"""Old Office files to new ones, and slides to PDF, through LibreOffice where it is installed."""

import os
import shutil
import subprocess
import threading
from functools import lru_cache
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory

from agentkit.errors import SourceError

CONVERTED = "converted"
_COMPONENTS = {"docx": "Writer", "xlsx": "Calc", "pptx": "Impress", "pdf": "Impress or Writer"}
_TIMEOUT_SECONDS = 300
# Hidden slides are exported too, so that page numbers stay those of the deck.
_FILTER = 'pdf:impress_pdf_Export:{"ExportHiddenSlides":{"type":"boolean","value":"true"}}'
# Otherwise a picture that a file only links to is fetched, from the web or from this machine.
_SETTINGS = """<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Office.Common/Security/Scripting">
<prop oor:name="BlockUntrustedRefererLinks"><value>true</value></prop></item></oor:items>"""
_LOCK = threading.Lock()


def find_libreoffice() -> str | None:
    """The program, on the PATH or where its macOS and Windows installers put it."""
    usual = [Path("/Applications/LibreOffice.app/Contents/MacOS")]
    if programs := os.environ.get("PROGRAMFILES"):
        usual.append(Path(programs, "LibreOffice", "program"))
    return shutil.which("soffice") or shutil.which("soffice", path=os.pathsep.join(map(str, usual)))


def slides_as_pdf(path: Path) -> Path:
    """A temporary PDF of the deck. The last few are kept, since converting takes seconds."""
    status = path.stat()
    with _LOCK:
        return Path(
            _drawn(path.resolve(), status.st_mtime_ns, status.st_size).name, f"{CONVERTED}.pdf"
        )


@lru_cache(maxsize=8)
def _drawn(path: Path, modified: int, size: int) -> TemporaryDirectory[str]:
    return convert(path, _FILTER)


def headless_command(profile: Path) -> list[str]:
    """The command that starts LibreOffice with a new profile, which fetches no linked file."""
    (profile / "user").mkdir(parents=True)
    (profile / "user/registrymodifications.xcu").write_text(_SETTINGS, "utf-8")
    return [str(find_libreoffice()), f"-env:UserInstallation={profile.as_uri()}", "--headless"]


def convert(path: Path, target: str) -> TemporaryDirectory[str]:
    """A folder with the result, named `CONVERTED`. `target` is a suffix and maybe its options."""
    directory = TemporaryDirectory(prefix="agentkit-", ignore_cleanup_errors=True)
    folder = Path(directory.name)
    # LibreOffice writes a lock file beside what it opens, so it is given a copy.
    copy = shutil.copyfile(path, folder / f"{CONVERTED}{path.suffix.lower()}")
    command = [*headless_command(folder / "profile"), "--convert-to", target, copy.name]
    suffix = target.partition(":")[0]
    try:
        subprocess.run(
            command, cwd=folder, stdout=DEVNULL, stderr=DEVNULL, timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired as error:
        directory.cleanup()
        raise SourceError(f"LibreOffice did not convert it in {_TIMEOUT_SECONDS} s") from error
    if not (folder / f"{CONVERTED}.{suffix}").exists():
        directory.cleanup()
        raise SourceError(
            "LibreOffice could not open it: it is locked or damaged, or LibreOffice's "
            f"{_COMPONENTS[suffix]} is not installed"
        )
    return directory
