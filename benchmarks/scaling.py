"""How the time grows at ten times the usual input."""

from pathlib import Path

from benchmarks.speed import GPU
from benchmarks.timing import compare
from paddle_fit.matrix.snapshot import BUNDLED, read_snapshot, serialise
from paddle_fit.model.build import Matrix
from tests.support.server import Site
from tests.support.wheels import paddle_wheel, save, wheel


def _resolve():
    builds, commands = list(read_snapshot(BUNDLED)), {}
    for times in (1, 10):
        copies = Matrix(b._replace(origin=f"{b.origin}/{n}") for b in builds for n in range(times))
        Path(f"{times}.json").write_text(serialise(copies)[1])
        commands[f"resolve, {len(copies)} builds"] = (
            f"paddle-fit resolve --offline {GPU} --python-version 3.12 --matrix {times}.json"
        )
    compare(commands, rounds=5)


def _lock():
    with Site() as site:
        site.publish_in_channel("cu126", paddle_wheel(requires=["nvidia-x"]))
        site.publish(wheel("nvidia-x", "1"))
        for number in range(600):
            children = [
                f"p{child}"
                for child in (number - 1, number // 2, number // 3)
                if 0 <= child < number
            ]
            for version in "123":
                site.publish(wheel(f"p{number}", version, children))
        command = (
            f"paddle-fit lock {GPU} --python-version 3.11 --source {site.url}/stable/ --index-url "
            f"{site.url}/simple -o -"
        )
        compare(
            {f"lock, {count} packages, cold": f"{command} p{count - 1}" for count in (60, 600)},
            rounds=3,
            before="rm -rf cache",
        )


def _folder():
    for count in (100, 1000):
        folder = Path(f"wheels-{count}")
        save(folder, paddle_wheel(requires=["nvidia-x"]))
        for name in ("nvidia-x", "setuptools", *(f"p{number}" for number in range(count))):
            save(folder, wheel(name, "1"))
        Path(f"{count}.txt").write_text("\n".join(f"p{number}" for number in range(count)))
    command = f"paddle-fit lock {GPU} --python-version 3.11 --offline -o -"
    compare(
        {
            f"lock, a folder of {n}": f"{command} -r {n}.txt --source wheels-{n}"
            for n in (100, 1000)
        },
        rounds=3,
        before="rm -rf cache",
    )


def _diagnose():
    line = (
        "[2026/01/01 10:{0:02}:00] ppocr INFO: epoch: [{0}/100], global_step: {1}, lr: 0.0005, "
        "acc: 0.{1}, loss: 8.{1}, ips: 1950.{1} samples/s\n"
    )
    for megabytes in (10, 100):
        with open(f"{megabytes}.log", "w") as log:
            step = 0
            while log.tell() < megabytes * 1e6:
                log.writelines(line.format(n % 60, n) for n in range(step, step + 1000))
                step += 1000
            log.write("CUDA error(209), no kernel image is available for execution on the device\n")
    compare(
        {f"diagnose, {size} MB": f"paddle-fit diagnose {size}.log" for size in (10, 100)},
        rounds=3,
        statuses=(1,),
    )


def run():
    _resolve()
    _lock()
    _folder()
    _diagnose()
