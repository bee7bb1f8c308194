"""What to do about a finding."""

SENTENCES = {
    "install-there": "Run `paddle-fit install` on that machine, or pass --gpu here: the log does not show the GPU.",
    "that-is": "That is {build} ({evidence} evidence), for {target}.",
    "link": "Run `paddle-fit link --force` on that machine: it supplies the libraries that the installed build needs.",
    "link-or": "Run `paddle-fit link --force` on that machine: it supplies the libraries that the installed build needs. Or replace the build:\n{reinstall}",
    "linked-already": "NVIDIA's wheels are linked already, and did not cure this. Try another release (`paddle-fit install --paddle VERSION`); `paddle-fit doctor --report` gathers the facts for a bug report.",
    "no-gpu": "Mend that; or, to check for another machine's GPU, pass --gpu and --driver.",
    "off-the-path": "This Paddle lies in {folder}, outside the environment. Take that folder off PYTHONPATH, then run: {command}",
    "report": "`paddle-fit doctor --report` gathers the facts for a bug report.",
    "shared-memory": "Start it with --shm-size=8g.",
    "framework": "Reinstall {module}: uninstall it with pip, then name its package to `paddle-fit install`.",
    "apart": "Run them in separate processes, or try other releases: `paddle-fit install --upgrade` with {module}'s package named.",
    "import-first": "Put `import {first}` above `import {second}`, and above any package that imports it.",
    "another-cuda": "No release of {name} can run here. Uninstall it, and install its package for another CUDA version; or, if the driver is the cause, update that.",
}
