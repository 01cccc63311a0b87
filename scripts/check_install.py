"""`python -m scripts.check_install`: install the last commit outside the checkout, read-only, and use it.

The dependencies are this environment's, so nothing is downloaded. Compiling the kernels takes most of the time.
"""

import json
import os
import shutil
import stat
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro

ROOT = Path(__file__).parents[1]
LIBRARY = ROOT / "tests" / "recognition" / "fast" / "saved" / "format-1"  # It knows the built-in house.
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir")
# Root writes to read-only folders, unless it gives that right up.
UNPRIVILEGED = ("setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override") if os.geteuid() == 0 else ()
OVERRIDES = ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR")


def main(demo: bool = False) -> None:
    """Check a wheel and a git URL, and stop at the first fault.

    Args:
        demo: Also run `whatwhere demo`.
    """
    with TemporaryDirectory() as folder:
        work = Path(folder).resolve()
        site = install_both(work)
        for path in (site, *site.rglob("*")):
            path.chmod(path.stat().st_mode & ~0o222)
        probe = subprocess.run([*UNPRIVILEGED, "touch", site / "probe"], capture_output=True, check=False)
        expect(probe.returncode != 0, "the install is read-only")
        use(site, work, demo=demo)


def install_both(work: Path) -> Path:
    """Install from a wheel and from a git URL, and give the folder of the first."""
    clone, site, other = work / "clone", work / "from-wheel", work / "from-git"
    run("git", "clone", ROOT, clone)
    source = contents(clone / "src" / "whatwhere")
    run(*PIP, "install", *OFFLINE, "--no-compile", "--target", other, f"git+{clone.as_uri()}")
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", work, clone)
    (wheel,) = work.glob("*.whl")
    run(*PIP, "install", *OFFLINE, "--target", site, wheel)
    print(f"{wheel.name} has {wheel.stat().st_size / 1e6:.1f} MB")
    for install in (site, other):
        missing = sorted(name for name, _ in source.items() - contents(install / "whatwhere").items())
        expect(not missing, f"{install.name} has all {len(source)} files, weights and templates included", missing)
        private = [path for path in install.rglob("*") if not path.stat().st_mode & stat.S_IROTH]
        expect(not private, f"every user can read {install.name}", private)
    return site


def use(site: Path, work: Path, *, demo: bool) -> None:
    """Run the installed command with an empty home, and with a home that is read-only too."""
    home = work / "home"
    home.mkdir()
    environment = {name: value for name, value in os.environ.items() if name not in OVERRIDES}

    def whatwhere(*arguments: object, home: Path = home) -> subprocess.CompletedProcess[str]:
        started, variables = time.monotonic(), environment | {"PYTHONPATH": str(site), "HOME": str(home)}
        done = run(*UNPRIVILEGED, site / "bin" / "whatwhere", *arguments, cwd=work, env=variables)
        print(f"{arguments[0]} took {time.monotonic() - started:.1f} s")
        return done

    def kernels() -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in home.rglob("*.nb[ci]")}

    homeless = whatwhere("info", "--json", home=site)
    expect(Path(json.loads(homeless.stdout)["shipped_model"]).is_relative_to(site), "the install is what runs")
    expect("NUMBA_CACHE_DIR" in homeless.stderr, "with no writable home, it runs and names the remedy")

    draw_inputs(work)
    whatwhere("segment", "room.png", "--out", "first")
    expect(bool(json.loads((work / "first" / "room.json").read_text())["objects"]), "segment finds objects")
    expect(bool(compiled := kernels()), "kernels are kept in the user's home")
    whatwhere("segment", "room.png", "--out", "second")
    expect(kernels() == compiled, "a second run compiles nothing")
    belief = whatwhere("recognize", "house.png", "--library", shutil.copytree(LIBRARY, work / "library"), "--json")
    expect(json.loads(belief.stdout)["name"] == "house", "recognize names the house", belief.stdout)
    if demo:
        whatwhere("demo", "--out", "demo")
        expect((work / "demo" / "index.html").is_file(), "demo writes its page")


def draw_inputs(work: Path) -> None:
    """A room and the house, from the checkout's renderer."""
    import numpy as np

    from whatwhere import Camera
    from whatwhere.geometry.viewpoints import look_at
    from whatwhere.recordings.images import as_image, write_image
    from whatwhere.render.objects import built_in_object
    from whatwhere.render.renderer import render
    from whatwhere.sim.rooms import room_clip
    from whatwhere.sim.settings import RoomSettings

    write_image(work / "room.png", room_clip(RoomSettings(frames=1), 100, 0)[0][0].load())
    pose = look_at(np.array([0.2, -0.25, 0.15]), np.zeros(3))
    house = render(built_in_object("house"), Camera.from_fov(96, 96, 0.7), pose)
    write_image(work / "house.png", as_image(house.colour.clip(0, 1)))


def contents(folder: Path) -> dict[str, bytes]:
    """Every file by its relative path."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def run(*command: object, cwd: Path = ROOT, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    """Run a command that must succeed."""
    words = list(map(str, command))
    done = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"FAILED: {' '.join(words)}\n{done.stdout}{done.stderr}")
    return done


def expect(holds: bool, claim: str, evidence: object = "") -> None:
    """Print a claim that holds, or stop."""
    if not holds:
        sys.exit(f"FAILED: {claim} {evidence}")
    print(f"ok: {claim}", flush=True)


if __name__ == "__main__":
    tyro.cli(main, prog="python -m scripts.check_install", config=(tyro.conf.FlagCreatePairsOff,))
