"""The package as users get it: away from the checkout, with nothing but what it ships."""

import asyncio
import shutil
from pathlib import Path

import pytest

from tests.interop.servers import protected_notes
from tests.providers import MODELS
from tests.support import main_job
from tests.support.deployment import new_deployment
from tests.support.http import free_port

ROOT = Path(__file__).parents[2]
UV = ROOT / ".tools/uv/bin/uv"

pytestmark = pytest.mark.timeout(600)


async def shell(*command, cwd=ROOT):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, cwd=cwd, stdout=pipe, stderr=pipe)
    output, errors = await process.communicate()
    assert process.returncode == 0, errors.decode()
    return output.decode()


async def from_wheel(folder):
    await shell(UV, "build", "--out-dir", folder)
    [wheel] = folder.glob("*.whl")
    return wheel


async def from_git(folder):
    """A repository of the working tree, so that what is not yet committed is tested too."""
    for name in (await shell("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for step in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        await shell("git", "-c", "user.name=Tests", "-c", "user.email=tests@localhost", *step, cwd=folder)
    return f"git+{folder.as_uri()}"


async def test_an_installed_copy_migrates_and_does_the_main_job(model, tmp_path):
    """Both copies share one environment, since compiling the dependencies takes longer than the job."""
    venv = tmp_path / "venv"
    await shell(UV, "venv", "--python", UV.with_name("python"), venv)
    for source in (from_wheel, from_git):
        (folder := tmp_path / source.__name__).mkdir()
        package = await source(folder / "source")
        await shell(UV, "pip", "install", "--python", venv, "--constraint", ROOT / "requirements.lock", package)
        variables = model.environ | {"DEPUTIZE_DEFAULT_MODEL": MODELS["anthropic"]}
        async with new_deployment(folder, variables, is_migrated=False) as deployment:
            await do_the_main_job(deployment, venv / "bin/deputize", model)
        await shell(UV, "pip", "uninstall", "--python", venv, "deputize")


async def do_the_main_job(deployment, command, model):
    port = free_port()
    async with protected_notes() as notes:
        service = await deployment.spawn(port=port, command=command)
        user = service.admin.as_user()
        assert 'id="root"' in (await user.http.get("/")).text
        await main_job.connect(user, notes)
        run = await main_job.run_until_the_write(user, notes, model)
        await service.kill()
        service = await deployment.spawn(port=port, command=command)
        await main_job.approve_and_finish(service.admin.as_user(user.name), notes, run)
