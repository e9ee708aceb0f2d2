"""Installing tritonserver from NVIDIA's `nvidia-pytriton` wheel, in an environment of its own."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from muse_jobs.errors import MuseError

_WHEEL = "nvidia-pytriton==0.7.0"
# With NumPy 2, this Triton's calls succeed and return empty tensors.
_PACKAGES = ("numpy==1.26.4", "onnxruntime==1.24.4")
_PYTHON = sysconfig.get_python_version()
_NEWEST_PYTHON = (3, 12)
_BACKEND = Path(__file__).with_name("backend.py")


class Installation:
    def __init__(self) -> None:
        self.home = Path(os.environ.get("MUSE_TRITON_HOME") or f"{sys.prefix}/triton").resolve()
        self._root = root = self.home / f"lib/python{_PYTHON}/site-packages/pytriton/tritonserver"
        self._backend = root / "backends/onnxruntime/model.py"
        self.command = [f"{root}/bin/tritonserver", f"--backend-directory={root}/backends"]

    @property
    def is_complete(self) -> bool:
        return self._backend.is_file() and self._backend.read_bytes() == _BACKEND.read_bytes()

    @property
    def environment(self) -> dict[str, str]:
        """Triton's Python finds its packages through PATH, and ignores PYTHONPATH."""
        libraries = [sysconfig.get_config_var("LIBDIR"), os.environ.get("LD_LIBRARY_PATH")]
        return {
            "PATH": os.pathsep.join([str(self.home / "bin"), os.environ.get("PATH", "")]),
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
            "OPENBLAS_NUM_THREADS": "1",
        }

    def install(self) -> None:
        if not is_supported():
            raise MuseError(
                "NVIDIA's tritonserver wheel needs Linux and Python 3.11 or 3.12; "
                "run Triton elsewhere and give --triton-url"
            )
        venv.create(self.home, with_pip=True)
        pip = [str(self.home / "bin/python"), "-m", "pip", "install", "--quiet"]
        for arguments in (_PACKAGES, ("--no-deps", _WHEEL)):
            if subprocess.run([*pip, *arguments], check=False).returncode:
                raise MuseError(f"pip could not install {' '.join(arguments)}")
        stub = self._root / f"python_backend_stubs/{_PYTHON}/triton_python_backend_stub"
        shutil.copy(stub, self._root / "backends/python")
        self._backend.parent.mkdir(exist_ok=True)
        shutil.copy(_BACKEND, self._backend)


def is_supported() -> bool:
    return sys.platform == "linux" and sys.version_info[:2] <= _NEWEST_PYTHON
