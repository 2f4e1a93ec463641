"""The package as users get it. Its dependencies are borrowed from this environment, so no download is needed."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parent.parent


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, timeout=120)


@pytest.fixture
def source(machine):
    """A repository of the checkout's files as they are now, committed or not."""
    folder = machine.folder / "source"
    listed = machine.git(CHECKOUT, "-c", "safe.directory=*", "ls-files", "-zco", "--exclude-standard")
    for name in listed.split("\0")[:-1]:
        if (CHECKOUT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name, follow_symlinks=False)
    machine.repository("source")
    machine.git(folder, "add", ".")
    machine.git(folder, "commit", "-qm", "Snapshot")
    return folder


def install_and_run_the_demo(machine, source, requirement):
    app = machine.folder / "my app"
    python("-m", "venv", "--without-pip", app)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": app}))
    # A folder named in a .pth file is importable, but its own .pth files, the checkout's among them, are not read.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    flags = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed")
    done = machine.run(app / "bin/python", "-m", "pip", "install", *flags, requirement)
    assert done.returncode == 0, done.stderr
    shutil.rmtree(source)
    found = machine.run(app / "bin/python", "-c", "import neosiand.hooks.hook as hook; print(hook.__file__)")
    assert found.stdout.startswith(str(packages)), found.stderr
    demo = machine.run(app / "bin/neosianctl", "demo")
    assert demo.returncode == 0, demo.stdout + demo.stderr


def test_a_wheel_built_from_the_sdist_is_whole_and_runs(machine, source):
    python("-m", "build", "--no-isolation", "--outdir", machine.folder / "dist", source)
    (wheel,) = machine.folder.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert {name.partition("/")[0] for name in names} == {"neosiand", "neosianctl"}
    shipped = ["systemd/neosiand.service", "systemd/neosiand.socket", "launchd/neosiand.plist"]
    assert names >= {
        "neosiand/hooks/hook.py",
        "neosiand/docs/setup.md",
        *(f"neosianctl/shipped/{name}" for name in shipped),
    }
    install_and_run_the_demo(machine, source, wheel)


def test_an_install_from_a_git_url_runs(machine, source):
    install_and_run_the_demo(machine, source, f"git+{source.as_uri()}")
