"""Packages on pip's indexes."""

SENTENCES = {
    "no-upload-time": "pip's uploaded-prior-to is set, and no upload time is given for {url}.",
    "no-upload-time.hint": "Use an index that gives upload times, or unset it.",
    "unsuited-wheel": "{filename} is not a wheel for the target's Python and platform.",
    "unsuited-wheel.hint": "Link to one that is.",
    "another-package": "{url} is not the package {name}.",
    "another-package.hint": "Correct the requirement's name.",
    "invalid-version": "{url} has no valid version.",
    "invalid-version.hint": "Correct its metadata.",
    "wrong-hash": "{url} has the {algorithm} {found}, not the one in its URL.",
    "wrong-hash.hint": "The file has changed. Find out why, then correct the requirement.",
    "pip-failed": "pip could not {task}:\n{output}",
    "pip-failed.hint": "Choose a version that has a wheel for this Python, or install what its build needs.",
    "unpacks-to-too-much": "it unpacks to too much",
    "unusable-sdist": "{name} is not a usable sdist: {fault}.",
    "unusable-sdist.hint": "Choose another version.",
    "read-requirements": "read the requirements of {location}",
    "pin-in-doubt": "The lock pins {pin}, which cannot be confirmed now: {cause}",
    "pin-in-doubt.hint": "The lock is unchanged. Try again, or pass -P {name} to let the pin move.",
    "skipped": "Going on without {place}, as pip does: {cause}",
}
