"""Flags that cannot be used as they were given."""

SENTENCES = {
    "see-help": "See `{command} --help`.",
    "bad-paddle": "--paddle {text!r} is not a version or a range.",
    "bad-paddle.hint": 'Write it as 2.5.1, 2.5.1.post117 or ">=2.5,<3".',
    "cuda-example": "11.8 or 12",
    "bad-evidence": "Unknown --min-evidence {text!r}.",
    "bad-evidence.hint": "Use {levels:or}.",
    "other-hardware": "{url} is Paddle's channel for {name}, and paddle-fit judges only builds for NVIDIA's GPUs and the CPU.",
    "other-hardware.hint": "Take that line out, or install from that channel with pip.",
    "several-machines": "That describes {count} machines, and a profile holds one.",
    "several-machines.hint": "Pass the file as --target to the other commands, which take them all.",
    "no-paddle-in": "Paddle is not installed in {folder}.",
    "no-paddle-in.hint": "Give a wheel's path or URL, or an environment that has Paddle.",
    "not-this-environment": "{executable} is {python} on {platform}, not what the flags describe.",
    "not-this-environment.hint": "Pass --python PATH; or, for another machine, use `install --download-only DIR`.",
    "offline-update": "Offline, only a folder can be read.",
    "offline-update.hint": "Leave out --offline, or pass --source FOLDER.",
}
